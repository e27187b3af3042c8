---
- name: Publish the service's status and endpoint
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts: "{{ {'ray_service': _summary if _service else none, 'ray_actions': rayservice_result.actions} }}"
    _service: "{{ rayservice_result.service }}"
    _summary: >-
      {{ {'name': _service.metadata.name,
          'namespace': _service.metadata.namespace,
          'generation': _service.metadata.generation,
          'url': rayservice_result.url,
          'status': _service.status | default({})} if _service else {} }}
