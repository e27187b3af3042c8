---
- name: Tear down the cluster
  rayops.k8s.role_step:
    step: raycluster.teardown
    title: a teardown
    module: rayops.k8s.ray_cluster
    options:
      name: "{{ _raycluster_required_name }}"
      namespace: "{{ _raycluster_namespace or omit }}"
      state: absent
    from_variables: [approved_plan, kubeconfig, context, wait, wait_timeout, queue_timeout]
  register: raycluster_result

- name: Show what was left in place
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
