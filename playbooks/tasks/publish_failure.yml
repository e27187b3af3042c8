---
# A run that fails may have changed something, and AWX's notifications have no other way to learn the cause.
- name: Publish what was done before the failure, and its cause
  ansible.builtin.import_tasks: publish.yml
  vars:
    _ray_artifacts:
      ray_actions: "{{ _ray_result.actions | default([]) }}"
      ray_error: "{{ _ray_result.msg | default('') }}"
    _ray_joined:
      ray_error: "{{ inventory_hostname }}: {{ _ray_result.msg | default('') }} "
  when: _ray_result is failed
