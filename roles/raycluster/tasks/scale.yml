---
- name: Scale the worker group
  rayops.k8s.role_step:
    step: raycluster.scale
    title: a scale
    module: rayops.k8s.ray_worker_group
    options:
      cluster: "{{ _raycluster_required_name }}"
      namespace: "{{ _raycluster_namespace or omit }}"
      name: "{{ raycluster_group or omit }}"
      workers_to_delete: >-
        {{ (raycluster_workers_to_delete.replace(',', ' ').split() if raycluster_workers_to_delete is string
            else raycluster_workers_to_delete) or omit }}
    from_variables: all
    except_for: [cluster, name, workers_to_delete, definition, state]
    removes: true
  register: raycluster_result
