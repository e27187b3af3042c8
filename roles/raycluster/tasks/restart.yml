---
- name: Restart, and keep the result also if that fails
  block:
    - name: Restart the cluster
      rayops.k8s.ray_cluster:
        _step: raycluster.restart
        name: "{{ _raycluster_required_name }}"
        namespace: "{{ _raycluster_namespace or omit }}"
        state: restarted
      register: _raycluster_whole
      when: raycluster_group is falsy

    - name: Restart the worker group
      rayops.k8s.ray_worker_group:
        _step: raycluster.restart
        cluster: "{{ _raycluster_required_name }}"
        namespace: "{{ _raycluster_namespace or omit }}"
        name: "{{ raycluster_group }}"
        state: restarted
      register: _raycluster_part
      when: raycluster_group is truthy
  always:
    - name: Keep the result
      ansible.builtin.set_fact:
        raycluster_result: "{{ _raycluster_part if raycluster_group else _raycluster_whole }}"
