---
- name: Restart, and keep the result also if that fails
  block:
    - name: Restart the cluster
      rayops.k8s.role_step:
        step: raycluster.restart
        title: a restart
        module: rayops.k8s.ray_cluster
        options:
          name: "{{ _raycluster_required_name }}"
          namespace: "{{ _raycluster_namespace or omit }}"
          state: restarted
        from_variables: [approved_plan, kubeconfig, context, wait, wait_timeout, queue_timeout, max_unavailable, max_surge,
                         drain_timeout, drain_notice, force, allow_head_restart]
      register: _raycluster_whole
      when: raycluster_group is falsy

    - name: Restart the worker group
      rayops.k8s.role_step:
        step: raycluster.restart
        title: a restart
        module: rayops.k8s.ray_worker_group
        options:
          cluster: "{{ _raycluster_required_name }}"
          namespace: "{{ _raycluster_namespace or omit }}"
          name: "{{ raycluster_group }}"
          state: restarted
        from_variables: [approved_plan, kubeconfig, context, wait, wait_timeout, queue_timeout, max_unavailable, max_surge,
                         drain_timeout, drain_notice, force]
      register: _raycluster_part
      when: raycluster_group is truthy
  always:
    - name: Keep the result
      ansible.builtin.set_fact:
        raycluster_result: "{{ _raycluster_part if raycluster_group else _raycluster_whole }}"
