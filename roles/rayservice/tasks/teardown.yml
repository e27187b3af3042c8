---
- name: Check that the variables name a service
  ansible.builtin.assert:
    that: rayservice_name is truthy or rayservice_src is truthy or rayservice_definition is truthy
    fail_msg: Name the service with rayservice_name or rayservice_src.
    quiet: true
  register: rayservice_result

- name: Tear down the service
  rayops.k8s.ray_service:
    _step: rayservice.teardown
    state: absent
  register: rayservice_result

- name: Show what was left in place
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
