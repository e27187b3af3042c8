---
- name: Evacuate a node whose worker is busy
  hosts: localhost
  gather_facts: false
  vars_files:
    - ../lifecycle/vars/common.yml
  vars:
    head: "{{ hostvars[groups.ray_heads[0]] }}"
    exec: [kubectl, exec, --stdin, "--namespace={{ run_name }}"]
  tasks:
    - name: Choose the worker on the node that the head is not on
      ansible.builtin.set_fact:
        worker: >-
          {{ groups.ray_workers | map('extract', hostvars) | rejectattr('ray_kubernetes_node', '==', head.ray_kubernetes_node)
             | map('dict2items') | first | selectattr('key', 'in', ['ray_pod', 'ray_kubernetes_node']) | items2dict }}

    - name: Give it a task that ends only once it is being drained
      ansible.builtin.command:
        argv: "{{ exec + [head.ray_pod, '--', 'python', '-'] }}"
        stdin: |
          import os, time, ray
          from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

          @ray.remote(max_retries=0)
          def work():
              open("/tmp/busy", "w").close()
              while not os.path.exists("/tmp/finish"):
                  time.sleep(0.2)
              return os.environ["RAY_CLOUD_INSTANCE_ID"]

          ray.init(log_to_driver=False)
          (node,) = (node["NodeID"] for node in ray.nodes() if node["NodeManagerHostname"] == "{{ worker.ray_pod }}")
          print(ray.get(work.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote(), timeout=300))
      async: 360
      poll: 0
      register: driver
      changed_when: true

    - name: Wait until it runs
      ansible.builtin.command:
        argv: "{{ exec + [worker.ray_pod, '--', 'ls', '/tmp/busy'] }}"
      register: busy
      until: busy is succeeded
      retries: 60
      delay: 1
      changed_when: false

    - name: Let it end five seconds after Ray has taken the drain
      ansible.builtin.shell:
        executable: bash
        cmd: |
          until [[ $(kubectl get pod --namespace={{ run_name }} {{ worker.ray_pod }} --output=yaml) == *'"accepted": true'* ]]; do
            sleep 1
          done
          sleep 5
          {{ exec | join(' ') }} {{ worker.ray_pod }} -- touch /tmp/finish
      async: 300
      poll: 0
      changed_when: true

    - name: Evacuate
      ansible.builtin.import_role:
        name: rayops.k8s.raycluster
        tasks_from: evacuate
      vars:
        raycluster_nodes: ["{{ worker.ray_kubernetes_node }}"]

    - name: Fetch the task's result
      ansible.builtin.async_status:
        jid: "{{ driver.ansible_job_id }}"
      register: outcome
      until: outcome is finished
      retries: 30
      delay: 1

    - name: See where the Pods are
      rayops.k8s.ray_cluster_info:
        namespace: "{{ run_name }}"
      register: info

    - name: Check that the task was not lost, and that both workers are on the other node
      ansible.builtin.assert:
        that:
          - outcome.stdout_lines | last == worker.ray_pod
          - staying | map(attribute='node') | list == [head.ray_kubernetes_node] * 3
          - staying | map(attribute='ready') is all
      vars:
        staying: "{{ info.clusters[0].pods | rejectattr('terminating') | list }}"
