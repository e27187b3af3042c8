---
- name: Run the job
  rayops.k8s.role_step:
    step: rayjob.main
    title: a job
    module: rayops.k8s.ray_job
    options:
      definition: "{{ lookup('ansible.builtin.template', 'rayjob.yaml.j2') if _rayjob_is_built_in else omit }}"
      image: "{{ rayjob_image if rayjob_image and not _rayjob_is_built_in else omit }}"
      # A module runs in the playbook's folder; a person means the folder that they are in.
      log_dest: "{{ rayjob_log_dest | expanduser | realpath if rayjob_log_dest else omit }}"
      artifacts_dest: "{{ rayjob_artifacts_dest | expanduser | realpath if rayjob_artifacts_dest else omit }}"
      bundle_dest: "{{ rayjob_bundle_dest | expanduser | realpath if rayjob_bundle_dest else omit }}"
    from_variables: all
    except_for: [image, log_dest, artifacts_dest, bundle_dest]
    refusal: "{{ _rayjob_refusal }}"
  register: rayjob_result

- name: Show how the job stands
  ansible.builtin.debug:
    msg: "{{ ([_job.metadata.name ~ ': ' ~ _job.status.jobDeploymentStatus] if _job else []) + rayjob_result.notes }}"
  vars:
    _job: "{{ rayjob_result.job }}"
  when: rayjob_result.job is truthy or rayjob_result.notes is truthy
