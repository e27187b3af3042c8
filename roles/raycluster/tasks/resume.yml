---
- name: Resume the cluster, or one worker group
  ansible.builtin.import_tasks: set_state.yml
  vars:
    _raycluster_step: resume
    _raycluster_wanted_state: present
