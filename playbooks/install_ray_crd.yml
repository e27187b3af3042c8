---
# ansible-playbook playbooks/install_ray_crd.yml    (once, as a cluster administrator)
- name: Install the RayCluster CRD that Ray's autoscaler needs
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
        - name: Install the CRD and its roles
          rayops.k8s.ray_crd:
            state: "{{ ray_crd_state | default(omit, true) }}"
            kubeconfig: "{{ ray_crd_kubeconfig | default(omit, true) }}"
            context: "{{ ray_crd_context | default(omit, true) }}"
            approved_plan: "{{ ray_crd_approved_plan | default(omit) }}"
          register: ray_crd_result

        - name: Publish what was done
          ansible.builtin.import_tasks: tasks/publish.yml
          vars:
            _ray_artifacts:
              ray_actions: "{{ ray_crd_result.actions }}"
              ray_plan: "{{ ray_crd_result.plan }}"
      always:
        - name: Publish a failure
          ansible.builtin.import_tasks: tasks/publish_failure.yml
          vars:
            _ray_result: "{{ ray_crd_result | default({}) }}"
