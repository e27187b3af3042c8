---
- name: Set the state, and keep the result also if that fails
  block:
    - name: Set the state of the cluster
      rayops.k8s.role_step:
        step: raycluster.{{ _raycluster_step }}
        title: a suspension or a resumption
        module: rayops.k8s.ray_cluster
        options:
          name: "{{ _raycluster_required_name }}"
          namespace: "{{ _raycluster_namespace or omit }}"
          state: "{{ _raycluster_wanted_state }}"
        from_variables: [approved_plan, kubeconfig, context, wait, wait_timeout, queue_timeout, drain_timeout, force]
      register: _raycluster_whole
      when: raycluster_group is falsy

    - name: Set the state of the worker group
      rayops.k8s.role_step:
        step: raycluster.{{ _raycluster_step }}
        title: a suspension or a resumption
        module: rayops.k8s.ray_worker_group
        options:
          cluster: "{{ _raycluster_required_name }}"
          namespace: "{{ _raycluster_namespace or omit }}"
          name: "{{ raycluster_group }}"
          state: "{{ _raycluster_wanted_state }}"
        from_variables: [approved_plan, kubeconfig, context, wait, wait_timeout, queue_timeout, drain_timeout, force]
      register: _raycluster_part
      when: raycluster_group is truthy
  always:
    - name: Keep the result
      ansible.builtin.set_fact:
        raycluster_result: "{{ _raycluster_part if raycluster_group else _raycluster_whole }}"
