---
- name: Prepare a namespace
  hosts: localhost
  gather_facts: false
  vars_files:
    - vars/common.yml
  tasks:
    - name: Create the namespace
      ansible.builtin.command:
        argv: [kubectl, apply, --filename=-]
        stdin: "{{ {'apiVersion': 'v1', 'kind': 'Namespace', 'metadata': {'name': run_name}} | to_json }}"
      register: applied
      # A new control plane on a busy machine may not answer at once.
      until: applied is succeeded
      retries: 10
      changed_when: "'created' in applied.stdout"

    - name: Add its Ray Pods to the inventory of the later steps
      ansible.builtin.copy:
        content: "{{ {'plugin': 'rayops.k8s.ray', 'namespaces': [run_name]} | to_json }}"
        dest: "{{ scratch }}/inventory/ray.yml"
        mode: "0644"
