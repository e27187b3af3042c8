---
# ansible-playbook playbooks/release_raycluster.yml -e raycluster_name=demo
- name: Hand a Ray cluster back to KubeRay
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
        - name: Hand a Ray cluster back to KubeRay
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster
            tasks_from: release

        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ raycluster_result }}"
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) }}"
