---
# ansible-playbook playbooks/ray_status.yml
# ansible-playbook playbooks/ray_status.yml -e 'ray_namespaces=training,serving ray_history=true'
- name: Show how all Ray clusters, jobs, services and cron jobs stand
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  vars_files:
    - vars/hosts.yml
    - vars/status.yml
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Read the records
          rayops.k8s.ray_status_info:
            name: "{{ _ray_status_name or omit }}"
            namespaces: "{{ _ray_status_namespaces or omit }}"
            kubeconfig: "{{ _ray_status_kubeconfig or omit }}"
            context: "{{ _ray_status_context or omit }}"
          register: ray_status_result
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ ray_status_result | default({}) }}"

    - name: Show the status  # noqa: run-once[task]
      ansible.builtin.debug:
        msg: "{{ ansible_play_batch | zip(_results) | rayops.k8s.ray_status_table(history=ray_history | default(false, true) | bool) }}"
      vars:
        _results: "{{ ansible_play_batch | map('extract', hostvars, 'ray_status_result') | list }}"
      run_once: true

    - name: Publish the records
      ansible.builtin.import_tasks: tasks/publish.yml
      vars:
        _ray_artifacts: "{{ ray_status_result.summary }}"
