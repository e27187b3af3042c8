---
# AWX's inventory source. It lies here because a sync finds the collection only beside the source's file.
plugin: rayops.k8s.ray
namespaces: "{{ lookup('ansible.builtin.env', 'RAY_NAMESPACES') }}"
