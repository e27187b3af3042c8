---
# ansible-playbook apply.yml -e stage=staging --check --diff    previews, and saves the plan's digest
# ansible-playbook apply.yml -e stage=staging                   applies that plan, and no other
- name: Make a stage's namespace match its folder
  hosts: localhost
  gather_facts: false
  vars:
    plan_file: "{{ playbook_dir }}/{{ stage }}.plan"
  tasks:
    - name: Preview the manifests, or apply them
      rayops.k8s.ray_apply:
        src: "{{ stage }}"
        set: "{{ stage }}"
        prune: true
        approved_plan: "{{ omit if ansible_check_mode else lookup('ansible.builtin.file', plan_file) }}"
        change_cause: "{{ lookup('ansible.builtin.env', 'GITHUB_SHA') or omit }}"
      register: result

    - name: Show the result
      ansible.builtin.debug:
        msg: "{{ result.lines }}"

    - name: Save the digest
      ansible.builtin.copy:
        content: "{{ result.plan.digest }}"
        dest: "{{ plan_file }}"
        mode: "0644"
      check_mode: false
      diff: false
      when: ansible_check_mode
