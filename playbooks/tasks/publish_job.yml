---
- name: Publish the job's status
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts:
      ray_job: >-
        {{ {'name': _job.metadata.name | default(none),
            'namespace': _job.metadata.namespace | default(none),
            'succeeded': _job.status.jobStatus | default('') == 'SUCCEEDED',
            'status': _job.status | default({}),
            'error': rayjob_result.msg | default(none)} }}
      ray_actions: "{{ rayjob_result.actions | default([]) }}"
    # There is no job in the result of a run that was refused or gave up waiting.
    _job: "{{ rayjob_result.job | default({}, true) }}"
