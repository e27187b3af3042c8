---
- name: Tear down the service
  rayops.k8s.role_step:
    step: rayservice.teardown
    title: a teardown
    module: rayops.k8s.ray_service
    options:
      state: absent
    from_variables: [approved_plan, name, src, definition, patches, namespace, kubeconfig, context, wait_timeout]
    refusal: "{{ omit if rayservice_name or rayservice_src or rayservice_definition else 'Name the service with rayservice_name or rayservice_src.' }}"
  register: rayservice_result

- name: Show what was left in place
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
