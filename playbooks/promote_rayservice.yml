---
# ansible-playbook playbooks/promote_rayservice.yml -e rayservice_name=greeter
- name: Promote the release of a Ray service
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
        - name: Promote the release of a Ray service
          ansible.builtin.import_role:
            name: rayops.k8s.rayservice
            tasks_from: promote

        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ rayservice_result }}"
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ rayservice_result | default({}) }}"
