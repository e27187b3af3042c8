---
# ansible-playbook playbooks/resume_raycluster.yml -e raycluster_name=demo
- name: Resume a Ray cluster
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    # An inventory that names localhost would otherwise get the system's Python.
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Resume a Ray cluster
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster
            tasks_from: resume

        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_cluster.yml
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) }}"
