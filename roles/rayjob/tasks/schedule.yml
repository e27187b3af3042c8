---
- name: Schedule the job
  rayops.k8s.ray_cron_job:
    _step: rayjob.schedule
  register: rayjob_result

- name: Show when it runs
  ansible.builtin.debug:
    msg: "{{ rayjob_result.notes }}"
  when: rayjob_result.notes is truthy
