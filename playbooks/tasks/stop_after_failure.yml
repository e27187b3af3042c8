---
# Ansible stops by itself only if a whole batch fails, and max_fail_percentage would cut a batch's other runs short.
- name: Leave the later batches alone if a host has failed
  ansible.builtin.meta: end_play
  when: ansible_play_hosts | length < ansible_play_hosts_all | length
