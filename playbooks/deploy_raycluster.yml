---
# ansible-playbook playbooks/deploy_raycluster.yml -e raycluster_src=examples/raycluster.yaml
# ansible-playbook playbooks/deploy_raycluster.yml -e 'raycluster_name=demo raycluster_image=IMAGE raycluster_workers=2'
- name: Deploy a Ray cluster
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    # An inventory that names localhost would otherwise get the system's Python.
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Deploy a Ray cluster
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster

        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_cluster.yml
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) }}"
