---
- name: Schedule the job
  rayops.k8s.role_step:
    step: rayjob.schedule
    title: a schedule
    module: rayops.k8s.ray_cron_job
    from_variables: all
  register: rayjob_result

- name: Show when it runs
  ansible.builtin.debug:
    msg: "{{ rayjob_result.notes }}"
  when: rayjob_result.notes is truthy
