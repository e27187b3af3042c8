---
- name: Promote the release
  rayops.k8s.role_step:
    step: rayservice.promote
    title: a promotion
    module: rayops.k8s.ray_service
    options:
      state: promoted
    from_variables: [approved_plan, name, src, definition, patches, wait, namespace, kubeconfig, context, wait_timeout]
    removes: true
    refusal: "{{ omit if rayservice_name or rayservice_src or rayservice_definition else 'Name the service with rayservice_name or rayservice_src.' }}"
  register: rayservice_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
