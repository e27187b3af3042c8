---
- name: Publish the service's status and endpoint
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts: "{{ {'ray_service': _summary if _service else none, 'ray_actions': rayservice_result.actions} }}"
    _service: "{{ rayservice_result.service }}"
    _serve_service: "{{ _service.spec.serveService.metadata.name | default(_service.metadata.name ~ '-serve-svc', true) }}"
    # The port named `serve`: the Service's own, else the head Service's, else the head's, else Ray's default.
    _serve_port: >-
      {{ ((_service.spec.serveService.spec.ports | default([])
           + _service.spec.rayClusterConfig.headGroupSpec.headService.spec.ports | default([])) | selectattr('name', 'defined')
          | selectattr('name', 'eq', 'serve') | map(attribute='port') | list
          + _service.spec.rayClusterConfig.headGroupSpec.template.spec.containers[0].ports | default([]) | selectattr('name', 'defined')
          | selectattr('name', 'eq', 'serve') | map(attribute='containerPort') | list
          + [8000]) | first }}
    _summary: >-
      {{ {'name': _service.metadata.name,
          'namespace': _service.metadata.namespace,
          'generation': _service.metadata.generation,
          'url': 'http://' ~ _serve_service ~ '.' ~ _service.metadata.namespace ~ '.svc:' ~ _serve_port,
          'status': _service.status | default({})} if _service else {} }}
