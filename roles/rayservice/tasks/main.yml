---
- name: Check that the variables describe a service
  ansible.builtin.assert:
    that: rayservice_name is truthy or rayservice_src is truthy or rayservice_definition is truthy
    fail_msg: Give a manifest (rayservice_src or rayservice_definition), or rayservice_name alone to use the stored spec.
    quiet: true
  register: rayservice_result

- name: Deploy the service
  rayops.k8s.ray_service:
    _step: rayservice.main
  register: rayservice_result

- name: Show how to use the service
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
