---
- name: Check that the variables name a service
  ansible.builtin.assert:
    that: rayservice_name is truthy
    fail_msg: Name the service with rayservice_name.
    quiet: true
  register: rayservice_result

- name: Roll the service back
  rayops.k8s.ray_service:
    _step: rayservice.rollback
    revision: "{{ rayservice_revision | string if rayservice_revision not in ['', none] else 'previous' }}"
  register: rayservice_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
