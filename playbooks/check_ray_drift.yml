---
# ansible-playbook playbooks/check_ray_drift.yml -e 'ray_src=examples/repository/staging ray_set=ml'
- name: Fail if a namespace differs from a repository of Ray manifests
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
        - name: Preview the manifests
          rayops.k8s.role_step:
            step: ray.drift
            title: a drift check
            module: rayops.k8s.ray_apply
            # What a run would need consent for is drift to report, not a reason to refuse.
            options:
              allow_head_restart: true
              allow_restart: true
            from_variables: all
            except_for: [allow_head_restart, allow_restart, prune, approved_plan]
          register: ray_apply_result

        - name: Publish the drift
          ansible.builtin.import_tasks: tasks/publish.yml
          vars:
            _ray_artifacts:
              ray_drifted: "{{ ray_apply_result.drift is truthy }}"
              ray_drift: "{{ ray_apply_result.drift }}"
              ray_actions: "{{ ray_apply_result.actions }}"

        - name: Fail if anything has drifted
          ansible.builtin.fail:
            msg: The namespace has drifted. {{ ray_apply_result.drift | join('. ') }}.
          register: _ray_drift
          when: ray_apply_result.drift is truthy
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ ray_apply_result | default({}) | combine(_ray_drift | default({})) }}"
