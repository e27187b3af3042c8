---
# ansible-playbook playbooks/show_rayjob.yml -e rayjob_name=train
- name: Show the story and the log of a job, or of a cron job's last one
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  vars_files:
    - vars/hosts.yml
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Show a job
          ansible.builtin.import_role:
            name: rayops.k8s.rayjob
            tasks_from: show

        - name: Publish the job's attempts
          ansible.builtin.import_tasks: tasks/publish.yml
          vars:
            _ray_artifacts: "{{ rayjob_result.summary }}"
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ rayjob_result | default({}) }}"
