---
# ansible-playbook playbooks/deploy_rayservice.yml -e rayservice_src=examples/rayservice.yaml
- name: Deploy a Ray service
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    # An inventory that names localhost would otherwise get the system's Python.
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Deploy a Ray service
          ansible.builtin.import_role:
            name: rayops.k8s.rayservice

        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_service.yml
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ rayservice_result | default({}) }}"
