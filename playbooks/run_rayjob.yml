---
# ansible-playbook playbooks/run_rayjob.yml -e rayjob_src=examples/rayjob.yaml -e rayjob_working_dir=examples/job
- name: Run a job on Ray
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  vars_files:
    - vars/hosts.yml
  pre_tasks:
    - name: Stop after a failed batch
      ansible.builtin.import_tasks: tasks/stop_after_failure.yml
  tasks:
    - name: Run the job and publish its result, also if it fails
      block:
        - name: Run a job on Ray
          ansible.builtin.import_role:
            name: rayops.k8s.rayjob
            # The module checks every value. The role's own check would only cost another task.
            rolespec_validate: false
      always:
        - name: Publish the job's result
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ _ray_no_job | combine(rayjob_result | default({})) }}"
            # A run that was refused or gave up waiting has no summary of its own.
            _ray_no_job:
              summary:
                ray_job: {name: null, namespace: null, succeeded: false, status: {}, error: "{{ rayjob_result.msg | default('') }}"}

        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ rayjob_result | default({}) }}"
