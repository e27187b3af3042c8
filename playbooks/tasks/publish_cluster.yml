---
# A workflow turns artifacts into extra variables, so none may share a name with a role's variable or result.
- name: Publish the cluster's status and endpoints
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts: >-
      {{ {'ray_cluster': _summaries[0] | default(none), 'ray_actions': raycluster_result.actions | default([])}
         | combine({'ray_endpoints': _endpoints or none} if 'access' in raycluster_result else {}) }}
    _summaries: >-
      {{ lookup('ansible.builtin.template', 'cluster_summaries.json.j2', template_vars={'clusters': [raycluster_result.cluster] | select | list})
         | from_json }}
    _endpoints: "{{ raycluster_result.access | default({}, true) | dict2items | rejectattr('key', 'eq', 'instructions') | items2dict }}"
