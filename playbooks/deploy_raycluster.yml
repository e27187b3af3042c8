---
# ansible-playbook playbooks/deploy_raycluster.yml -e raycluster_src=examples/raycluster.yaml
# ansible-playbook playbooks/deploy_raycluster.yml -e 'raycluster_name=demo raycluster_image=IMAGE raycluster_workers=2'
- name: Deploy a Ray cluster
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
        - name: Deploy a Ray cluster
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster
            # The module checks every value. The role's own check would only cost another task.
            rolespec_validate: false

        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ raycluster_result }}"
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) }}"
