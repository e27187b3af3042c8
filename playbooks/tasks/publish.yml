---
# AWX stores no artifacts of single hosts, so a fleet's are gathered in one. Aggregating also joins the hosts' errors.
- name: Publish the artifacts
  ansible.builtin.set_stats:
    aggregate: "{{ _ray_is_fleet }}"
    data: "{{ _ray_fleet_artifacts if _ray_is_fleet else _ray_artifacts }}"
  vars:
    # One expression: before ansible-core 2.19, a null or a number keeps its type only inside a mapping or a list.
    _ray_fleet_artifacts: "{{ dict(_ray_joined | default({}), ray_fleet={inventory_hostname: _ray_artifacts}) }}"
