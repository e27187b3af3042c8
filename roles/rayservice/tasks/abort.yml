---
- name: Abort the release
  rayops.k8s.role_step:
    step: rayservice.abort
    title: an abort
    module: rayops.k8s.ray_service
    options:
      state: aborted
    from_variables: [approved_plan, name, src, definition, patches, change_cause, namespace, kubeconfig, context, wait_timeout]
    removes: true
    refusal: "{{ omit if rayservice_name or rayservice_src or rayservice_definition else 'Name the service with rayservice_name or rayservice_src.' }}"
  register: rayservice_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
