---
- name: Publish the module's summary and actions
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts: "{{ dict(_ray_result.summary, ray_actions=_ray_result.actions | default([])) }}"
