---
- name: Check that the variables describe one cluster
  ansible.builtin.assert:
    that:
      - raycluster_name is truthy or _raycluster_has_manifest
      - _raycluster_is_built_in or not _raycluster_template_only
    fail_msg: >-
      Give a manifest (raycluster_src or raycluster_definition), or raycluster_name with raycluster_image,
      or raycluster_name alone to use the stored spec.
      {% if _raycluster_template_only %}These apply only to the second form: raycluster_{{ _raycluster_template_only | join(', raycluster_') }}.{% endif %}
    quiet: true
  register: raycluster_result

- name: Deploy the cluster
  rayops.k8s.ray_cluster:
    _step: raycluster.main
    definition: "{{ lookup('ansible.builtin.template', 'raycluster.yaml.j2') if _raycluster_is_built_in else omit }}"
    image: "{{ raycluster_image if raycluster_image and _raycluster_has_manifest else omit }}"
    # The template's one worker is for a new cluster; it must not undo an earlier scale.
    replicas_from: "{{ 'live' if _raycluster_is_built_in and 'workers' not in _raycluster_template_values else omit }}"
  register: raycluster_result

- name: Show how to use the cluster
  ansible.builtin.debug:
    msg: "{{ _raycluster_lines }}"
  vars:
    # After a preview there may be nothing to connect to.
    _raycluster_lines: "{{ ([] if ansible_check_mode else raycluster_result.access.instructions | default([])) + raycluster_result.notes }}"
  when: _raycluster_lines is truthy
