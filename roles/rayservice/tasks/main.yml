---
- name: Deploy the service
  rayops.k8s.role_step:
    step: rayservice.main
    title: a deploy
    module: rayops.k8s.ray_service
    from_variables: all
    refusal: >-
      {{ omit if rayservice_name or rayservice_src or rayservice_definition
         else 'Give a manifest (rayservice_src or rayservice_definition), or rayservice_name alone to use the stored spec.' }}
  register: rayservice_result

- name: Show how to use the service
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
