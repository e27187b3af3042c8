---
raycluster_src: "{{ inventory_dir }}/raycluster.yaml"
raycluster_name: "{{ inventory_hostname }}"
# A host's variable would replace its group's, so each level has a list of its own.
raycluster_patches: "{{ stage_patches | default([]) + host_patches | default([]) }}"
