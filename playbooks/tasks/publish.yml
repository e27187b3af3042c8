---
# AWX stores no artifacts of single hosts, so a fleet's are gathered in one. Aggregating also joins the hosts' errors.
- name: Publish the artifacts
  ansible.builtin.set_stats:
    aggregate: "{{ _ray_is_fleet }}"
    # One expression: before ansible-core 2.19, a null or a number keeps its type only inside a mapping or a list.
    data: >-
      {{ {'ray_fleet': {inventory_hostname: _ray_artifacts}}
         | combine({'ray_error': inventory_hostname ~ ': ' ~ _ray_artifacts.ray_error ~ ' '} if 'ray_error' in _ray_artifacts else {})
         if _ray_is_fleet else _ray_artifacts }}
