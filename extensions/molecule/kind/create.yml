---
- name: Create a kind cluster
  hosts: localhost
  gather_facts: false
  vars_files:
    - ../lifecycle/vars/common.yml
  vars:
    # For a machine that reaches no registry. Without them, the public images are pulled.
    node_image: "{{ lookup('ansible.builtin.env', 'RAYOPS_KIND_IMAGE') }}"
    ray_archive: "{{ lookup('ansible.builtin.env', 'RAYOPS_KIND_ARCHIVE') }}"
    cluster:
      apiVersion: kind.x-k8s.io/v1alpha4
      kind: Cluster
      nodes:
        - role: control-plane
          # Without its taint, Ray's Pods run on both nodes.
          kubeadmConfigPatches: ["kind: InitConfiguration\nnodeRegistration: {taints: []}"]
        - role: worker
  tasks:
    - name: Get kind and kubectl
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.programs, "{{ item }}"]
        chdir: "{{ project_root }}"
      loop: [kind, kubectl]
      register: programs
      changed_when: false

    - name: Link them
      ansible.builtin.file:
        src: "{{ item }}"
        dest: "{{ scratch }}/{{ item | basename }}"
        state: link
      loop: "{{ programs.results | map(attribute='stdout') }}"

    - name: Create the cluster
      ansible.builtin.command:
        argv:
          - kind
          - create
          - cluster
          - --name={{ run_name }}
          - --kubeconfig={{ scratch }}/kubeconfig
          - --config=-
          - --image={{ node_image }}
        stdin: "{{ cluster | to_json }}"
      timeout: 1800
      changed_when: true

    - name: Load the Ray image
      ansible.builtin.command:
        argv: [kind, load, image-archive, "--name={{ run_name }}", "{{ ray_archive }}"]
      timeout: 900
      when: ray_archive is truthy
      changed_when: true

    - name: Wait for both nodes, and for DNS
      ansible.builtin.command: kubectl wait --timeout=120s {{ item }}
      loop:
        - --for=condition=Ready nodes --all
        - --for=condition=Available --namespace=kube-system deployment/coredns
      register: waited
      until: waited is succeeded
      retries: 3
      changed_when: false
