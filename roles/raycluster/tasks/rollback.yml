---
- name: Roll the cluster back
  rayops.k8s.ray_cluster:
    _step: raycluster.rollback
    name: "{{ _raycluster_required_name }}"
    namespace: "{{ _raycluster_namespace or omit }}"
    revision: "{{ raycluster_revision | string if raycluster_revision not in ['', none] else 'previous' }}"
  register: raycluster_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
