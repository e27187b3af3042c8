---
# ansible-playbook playbooks/apply_ray.yml -e 'ray_src=examples/repository/staging ray_set=ml ray_prune=true'
# kubectl kustomize overlays/prod | ansible-playbook playbooks/apply_ray.yml -e ray_src=-
- name: Apply a repository of Ray manifests
  hosts: "{{ _ray_hosts }}"
  serial: "{{ _ray_serial }}"
  connection: local
  gather_facts: false
  vars_files:
    - vars/hosts.yml
  pre_tasks:
    - name: Stop after a failed batch
      ansible.builtin.import_tasks: tasks/stop_after_failure.yml
  tasks:
    - name: Run, and publish the result also if that fails
      block:
        - name: Apply the manifests
          rayops.k8s.role_step:
            step: ray.apply
            title: a repository's run
            module: rayops.k8s.ray_apply
            from_variables: all
          register: ray_apply_result

        - name: Show the result
          ansible.builtin.debug:
            msg: "{{ ray_apply_result.lines }}"
      always:
        - name: Publish the result
          ansible.builtin.import_tasks: tasks/publish_result.yml
          vars:
            _ray_result: "{{ ray_apply_result }}"
          when: ray_apply_result.summary is defined

        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ ray_apply_result | default({}) }}"
