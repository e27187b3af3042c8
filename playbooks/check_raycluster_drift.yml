---
# ansible-playbook playbooks/check_raycluster_drift.yml -e raycluster_src=examples/raycluster.yaml
- name: Fail if a deploy would change a Ray cluster
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  # Set here, so that no way of launching this play can write.
  check_mode: true
  diff: true
  vars_files:
    - vars/hosts.yml
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Preview a deploy
          ansible.builtin.import_role:
            name: rayops.k8s.raycluster
          vars:
            # A changed head is drift to report, not a reason to refuse.
            raycluster_allow_head_restart: true

        - name: Publish the drift
          ansible.builtin.import_tasks: tasks/publish.yml
          vars:
            _ray_artifacts:
              ray_drifted: "{{ raycluster_result.actions is truthy }}"
              ray_actions: "{{ raycluster_result.actions }}"

        - name: Fail if the cluster has drifted
          ansible.builtin.fail:
            msg: RayCluster {{ raycluster_result.cluster.metadata.name }} has drifted. A deploy would {{ raycluster_result.actions_text }}.
          register: _ray_drift
          when: raycluster_result.actions is truthy
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ raycluster_result | default({}) | combine(_ray_drift | default({})) }}"
