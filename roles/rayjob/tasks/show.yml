---
- name: Read the job
  rayops.k8s.role_step:
    step: rayjob.show
    title: showing a job
    module: rayops.k8s.ray_job_info
    options:
      or_cron_job: true
    from_variables: [name, namespace, kubeconfig, context]
    refusal: "{{ '' if rayjob_name else 'Name the job or the cron job with rayjob_name.' }}"
  register: rayjob_result

- name: Show its story and its log
  ansible.builtin.debug:
    msg: "{{ rayjob_result.story }}"
