---
# ansible-playbook playbooks/raycluster_status.yml
# ansible-playbook playbooks/raycluster_status.yml -e 'raycluster_name=demo raycluster_wait_for=Ready'
- name: Show the status of Ray clusters
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  vars_files:
    - vars/hosts.yml
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Show the status of Ray clusters
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster
            tasks_from: status

        - name: Publish the named cluster
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ raycluster_result }}"
          when: raycluster_result is not skipped

        - name: Publish the list of clusters
          ansible.builtin.import_tasks: tasks/publish.yml
          vars:
            _ray_artifacts: "{{ raycluster_listing.summary }}"
          when: raycluster_result is skipped
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) | combine(raycluster_listing | default({})) }}"
