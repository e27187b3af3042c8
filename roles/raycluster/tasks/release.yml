---
- name: Hand the cluster back
  rayops.k8s.ray_cluster:
    _step: raycluster.release
    name: "{{ _raycluster_required_name }}"
    namespace: "{{ _raycluster_namespace or omit }}"
    state: released
  register: raycluster_result

- name: Show how to go on
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
