---
- name: Refresh the cluster's status
  rayops.k8s.role_step:
    step: raycluster.status
    title: a status
    module: rayops.k8s.ray_cluster_status
    options:
      name: "{{ _raycluster_required_name }}"
      namespace: "{{ _raycluster_namespace or omit }}"
    from_variables: [kubeconfig, context, wait_for, wait_timeout]
  register: raycluster_result
  # Waiting needs a name: listing instead would pass for a wait that succeeded.
  when: _raycluster_name is truthy or raycluster_wait_for is truthy

- name: List the clusters
  rayops.k8s.role_step:
    step: raycluster.status
    title: a status
    module: rayops.k8s.ray_cluster_info
    options:
      name: "{{ _raycluster_name or omit }}"
      namespace: "{{ _raycluster_namespace or omit }}"
      usage: "{{ _raycluster_usage }}"
    from_variables: [kubeconfig, context, namespaces]
  register: raycluster_listing
  when: raycluster_result is skipped or _raycluster_usage | bool

- name: Show the status
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.template', 'status.txt.j2', template_vars={'clusters': _raycluster_shown}).splitlines() }}"
  vars:
    _raycluster_shown: "{{ raycluster_listing.clusters if raycluster_result is skipped else [raycluster_result.cluster] }}"
  # Across namespaces, each cluster's conditions and Pods would bury the table.
  when: raycluster_namespaces is falsy or not _raycluster_usage | bool

- name: Show what the clusters use  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.template', 'usage.txt.j2', template_vars={'hosts': ansible_play_batch}).splitlines() }}"
  run_once: true
  when: _raycluster_usage | bool
