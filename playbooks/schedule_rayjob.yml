---
# ansible-playbook playbooks/schedule_rayjob.yml -e rayjob_src=examples/raycronjob.yaml -e rayjob_working_dir=examples/job
- name: Schedule a job on Ray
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
    - name: Run, and publish the result also if that fails
      block:
        - name: Schedule a job on Ray
          ansible.builtin.import_role:
            name: rayops.k8s.rayjob
            tasks_from: schedule

        - name: Publish the cron job's status
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ rayjob_result }}"
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ rayjob_result | default({}) }}"
