---
- name: Roll the service back
  rayops.k8s.role_step:
    step: rayservice.rollback
    title: a rollback
    module: rayops.k8s.ray_service
    options:
      revision: previous
    from_variables: [approved_plan, name, revision, change_cause, analysis, namespace, kubeconfig, context, wait, wait_timeout, queue_timeout]
    removes: true
    refusal: "{{ omit if rayservice_name else 'Name the service with rayservice_name.' }}"
  register: rayservice_result

- name: Show the remarks
  ansible.builtin.debug:
    msg: "{{ rayservice_result.notes }}"
  when: rayservice_result.notes is truthy
