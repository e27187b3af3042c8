---
- name: Hand the cluster back
  rayops.k8s.role_step:
    step: raycluster.release
    title: a handback
    module: rayops.k8s.ray_cluster
    options:
      name: "{{ _raycluster_required_name }}"
      namespace: "{{ _raycluster_namespace or omit }}"
      state: released
    from_variables: [approved_plan, kubeconfig, context, wait, wait_timeout, queue_timeout, allow_head_restart]
  register: raycluster_result

- name: Show how to go on
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
