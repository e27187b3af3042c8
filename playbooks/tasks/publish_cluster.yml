---
# A workflow turns artifacts into extra variables, so none may share a name with a role's variable or result.
- name: Publish the cluster's status and endpoints
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts: >-
      {{ {'ray_cluster': _summary, 'ray_actions': raycluster_result.actions | default([])}
         | combine({'ray_endpoints': _endpoints or none} if 'access' in raycluster_result else {}) }}
    _cluster: "{{ raycluster_result.cluster | default({}, true) }}"
    # As in templates/cluster_summaries.json.j2, without a lookup, which would cost a short run a twentieth of its time.
    _summary: >-
      {{ {'name': _cluster.metadata.name, 'namespace': _cluster.metadata.namespace, 'generation': _cluster.metadata.generation,
          'status': _cluster.status | default({})} | combine({'managed_by': _cluster.managed_by} if 'managed_by' in _cluster else {})
         if _cluster else none }}
    _endpoints: "{{ raycluster_result.access | default({}, true) | dict2items | rejectattr('key', 'eq', 'instructions') | items2dict }}"
