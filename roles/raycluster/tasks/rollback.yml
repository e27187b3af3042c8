---
- name: Roll the cluster back
  rayops.k8s.role_step:
    step: raycluster.rollback
    title: a rollback
    module: rayops.k8s.ray_cluster
    options:
      name: "{{ _raycluster_required_name }}"
      namespace: "{{ _raycluster_namespace or omit }}"
      revision: previous
    from_variables: [approved_plan, revision, change_cause, kubeconfig, context, wait, wait_timeout, queue_timeout,
                     max_unavailable, max_surge, drain_timeout, drain_notice, force, allow_head_restart]
    removes: true
  register: raycluster_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
