---
- name: Verify the Pods
  hosts: localhost
  gather_facts: false
  vars_files:
    - vars/common.yml
  tasks:
    - name: Check that the inventory has one head and two workers, all ready
      ansible.builtin.assert:
        that:
          - groups.ray_heads | length == 1
          - groups.ray_workers | length == 2
          - groups.ray | map('extract', hostvars, 'ray_ready') is all
          - hostvars[groups.ray_heads[0]].ray_cluster_name == raycluster_name

    - name: List the nodes
      ansible.builtin.command: kubectl get nodes --output=jsonpath={.items[*].metadata.name}
      register: nodes
      changed_when: false

    - name: Check that each node has a worker
      ansible.builtin.assert:
        that: groups.ray_workers | map('extract', hostvars, 'ray_kubernetes_node') | unique | sort == nodes.stdout.split() | sort

- name: Verify Ray, over the inventory's kubectl connection
  hosts: ray_heads
  gather_facts: false
  vars:
    ansible_python_interpreter: python
  tasks:
    - name: Run one actor on each worker
      ansible.builtin.command:
        argv: [python, "-"]
        stdin: |
          import json, os, ray

          @ray.remote(num_cpus=1)
          class Witness:
              def tell(self):
                  return os.environ["RAY_CLOUD_INSTANCE_ID"], os.environ["RELEASE"]

          ray.init(log_to_driver=False)
          witnesses = [Witness.remote(), Witness.remote()]
          print(json.dumps(dict(ray.get([witness.tell.remote() for witness in witnesses], timeout=120))))
      register: driver
      changed_when: false

    - name: Check that both workers run the second release
      ansible.builtin.assert:
        that:
          - releases | sort == groups.ray_workers | map('extract', hostvars, 'ray_pod') | sort
          - releases.values() | unique == ['second']
      vars:
        releases: "{{ driver.stdout_lines | last | from_json }}"
