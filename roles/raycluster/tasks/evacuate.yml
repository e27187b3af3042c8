---
- name: Move the workers off the nodes
  rayops.k8s.role_step:
    step: raycluster.evacuate
    title: an evacuation
    module: rayops.k8s.ray_evacuate
    options:
      nodes: "{{ [] if raycluster_nodes == '[]' else omit if raycluster_nodes in ['', none] else raycluster_nodes }}"
      cluster: "{{ _raycluster_name or omit }}"
      namespace: "{{ _raycluster_namespace or omit }}"
    from_variables: [approved_plan, free_nodes, kubeconfig, context, wait, wait_timeout, queue_timeout, max_unavailable, max_surge,
                     drain_timeout, drain_notice, force, allow_head_restart]
    removes: true
    refusal: >-
      {{ omit if raycluster_nodes not in ['', none] or raycluster_free_nodes
         else 'Name the nodes with raycluster_nodes, or those to free again with raycluster_free_nodes.' }}
  register: raycluster_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ raycluster_result.notes }}"
  when: raycluster_result.notes is truthy
