---
- name: Deploy the cluster
  rayops.k8s.role_step:
    step: raycluster.main
    title: a deploy
    module: rayops.k8s.ray_cluster
    options:
      initial_definition: "{{ lookup('ansible.builtin.template', 'raycluster.yaml.j2') if _raycluster_is_built_in else omit }}"
      patches: >-
        {{ ([lookup('ansible.builtin.template', 'sizes.yaml.j2')] + _raycluster_patches if _raycluster_template_only
            else raycluster_patches) or omit }}
    from_variables: all
    except_for: [initial_definition, patches]
    refusal: "{{ _raycluster_refusal }}"
  register: raycluster_result

- name: Show how to use the cluster
  ansible.builtin.debug:
    msg: "{{ _raycluster_lines }}"
  vars:
    # After a preview there may be nothing to connect to.
    _raycluster_lines: "{{ ([] if ansible_check_mode else raycluster_result.access.instructions | default([])) + raycluster_result.notes }}"
  when: _raycluster_lines is truthy
