---
# ansible-playbook playbooks/collect_raycluster_logs.yml -e raycluster_name=demo
- name: Collect the logs of a Ray cluster
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  vars_files:
    - vars/hosts.yml
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Collect the logs of a Ray cluster
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster
            tasks_from: logs
          vars:
            # Clusters of one name would overwrite each other's archive.
            _raycluster_log_folders: "{{ [inventory_hostname] if _ray_is_fleet else [] }}"

        - name: Publish the archive
          ansible.builtin.import_tasks: tasks/publish_logs.yml
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) | combine(_ray_logs_lost | default({})) }}"
