---
- name: Set the state, and keep the result also if that fails
  block:
    - name: Set the state of the cluster
      rayops.k8s.ray_cluster:
        _step: raycluster.set_state
        name: "{{ _raycluster_required_name }}"
        namespace: "{{ _raycluster_namespace or omit }}"
        state: "{{ _raycluster_wanted_state }}"
      register: _raycluster_whole
      when: raycluster_group is falsy

    - name: Set the state of the worker group
      rayops.k8s.ray_worker_group:
        _step: raycluster.set_state
        cluster: "{{ _raycluster_required_name }}"
        namespace: "{{ _raycluster_namespace or omit }}"
        name: "{{ raycluster_group }}"
        state: "{{ _raycluster_wanted_state }}"
      register: _raycluster_part
      when: raycluster_group is truthy
  always:
    - name: Keep the result
      ansible.builtin.set_fact:
        raycluster_result: "{{ _raycluster_part if raycluster_group else _raycluster_whole }}"
