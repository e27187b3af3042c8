---
- name: Collect the cluster's logs
  rayops.k8s.ray_cluster_logs:
    name: "{{ _raycluster_required_name }}"
    namespace: "{{ _raycluster_namespace or omit }}"
    kubeconfig: "{{ raycluster_kubeconfig or omit }}"
    context: "{{ raycluster_context or omit }}"
    # A module runs in the playbook's folder; a person means the folder that they are in.
    dest: "{{ ([(raycluster_dest or '.') | expanduser | realpath] + _raycluster_log_folders | default([])) | path_join }}"
  register: raycluster_result

- name: Show where the archive is
  ansible.builtin.debug:
    msg: "{{ [raycluster_result.path] + raycluster_result.not_collected | default([]) }}"
