---
# From the project's root, since on AWX inventory_dir is a folder of the job.
raycluster_src: examples/fleet/raycluster.yaml
raycluster_name: "{{ inventory_hostname }}"
# A host's variable would replace its group's, so each level has a list of its own.
raycluster_patches: "{{ stage_patches | default([]) + host_patches | default([]) }}"
