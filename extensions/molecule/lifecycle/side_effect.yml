---
- name: Scale, roll and kill a worker
  hosts: localhost
  gather_facts: false
  vars_files:
    - vars/common.yml
  tasks:
    - name: Scale to two workers
      ansible.builtin.import_role:
        name: rayops.k8s.raycluster
        tasks_from: scale
      vars:
        raycluster_replicas: 2

    - name: Check the count
      ansible.builtin.assert:
        that: raycluster_result.cluster.status.readyWorkerReplicas == 2

    - name: Roll out a changed environment
      ansible.builtin.import_role:
        name: rayops.k8s.raycluster
      vars:
        raycluster_definition: "{{ manifest }}"
        raycluster_max_unavailable: 2
        release: second

    - name: See the new Pods
      ansible.builtin.meta: refresh_inventory

    - name: Kill a worker
      ansible.builtin.command:
        argv: [kubectl, delete, pod, "--namespace={{ run_name }}", --now, "{{ hostvars[groups.ray_workers[0]].ray_pod }}"]
      changed_when: true

    - name: Heal from the stored spec
      ansible.builtin.import_role:
        name: rayops.k8s.raycluster

    - name: Check that the run or the keeper has replaced it
      ansible.builtin.assert:
        that: raycluster_result.cluster.status.readyWorkerReplicas == 2
