---
- name: Roll the service back
  rayops.k8s.ray_service:
    _step: rayservice.rollback
    _refusal: "{{ omit if rayservice_name else 'Name the service with rayservice_name.' }}"
    revision: "{{ rayservice_revision | string if rayservice_revision not in ['', none] else 'previous' }}"
  register: rayservice_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
