---
- name: Publish the module's summary, actions and plan
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts: "{{ dict(_ray_result.summary, ray_actions=_ray_result.actions | default([]), ray_plan=_ray_result.plan | default(none)) }}"
