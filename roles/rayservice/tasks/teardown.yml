---
- name: Tear down the service
  rayops.k8s.ray_service:
    _step: rayservice.teardown
    _refusal: "{{ omit if rayservice_name or rayservice_src or rayservice_definition else 'Name the service with rayservice_name or rayservice_src.' }}"
    state: absent
  register: rayservice_result

- name: Show what was left in place
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
