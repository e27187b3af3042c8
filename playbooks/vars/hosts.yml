---
# What every playbook shares: the hosts that it runs over. Each host is one cluster, job or service.
_ray_pattern: "{{ [ray_hosts | default('localhost', true)] | flatten | join(',') }}"
_ray_is_fleet: "{{ _ray_pattern != 'localhost' }}"
_ray_serial: "{{ ray_serial | default(0, true) if ray_serial | default(0) is not string else ray_serial.replace(',', ' ').split() or 0 }}"

# Ansible skips a play that has no hosts, and exits 0.
_ray_hosts: "{{ _ray_in_order if _ray_selected else undef(_ray_none_selected) }}"
_ray_selected: >-
  {{ query('ansible.builtin.inventory_hostnames', _ray_pattern)
     | intersect(query('ansible.builtin.inventory_hostnames', _ray_limit or _ray_pattern)) | list }}
_ray_limit: >-
  {% for part in (ansible_limit | default('')).split(',') | select %}{{
  lookup('ansible.builtin.file', part[1:] | realpath).split() | join(',') if part[0] == '@' else part }},{% endfor %}
_ray_none_selected: >-
  No host matches ray_hosts ({{ _ray_pattern }}){{ ' within the limit ' ~ ansible_limit if _ray_limit else '' }}, so nothing would run.
  Set ray_hosts to a pattern of the inventory's Ray clusters, or correct the inventory or the limit.

# AWX forgets the order of an inventory, and any host might be the canary.
_ray_in_order: >-
  {{ undef(_ray_no_order) if awx_job_id is defined and ray_serial | default(0, true) not in [0, '0'] and _ray_first_term | length > 1
     and _ray_first_term | length == query('ansible.builtin.inventory_hostnames', _ray_pattern) | length else _ray_pattern }}
_ray_first_term: "{{ query('ansible.builtin.inventory_hostnames', _ray_pattern.split(',') | first) }}"
_ray_no_order: >-
  AWX sorts hosts by name, so ray_serial would start with {{ _ray_first_term | sort | first }}. Nothing was changed.
  Give the order in ray_hosts, as hosts or groups with commas, such as dev,prod.

# A host that an inventory names would otherwise get the system's Python.
ansible_python_interpreter: "{{ ansible_playbook_python }}"
