---
- name: Tear down the cluster
  rayops.k8s.ray_cluster:
    _step: raycluster.teardown
    name: "{{ _raycluster_required_name }}"
    namespace: "{{ _raycluster_namespace or omit }}"
    state: absent
  register: raycluster_result

- name: Show what was left in place
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
