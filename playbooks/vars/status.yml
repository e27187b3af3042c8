---
# What ray_status.yml reads. A host of a fleet stands for the cluster, job or service that its role's variables name.
_ray_status_name: "{{ ray_name | default('') or _ray_host.name }}"
_ray_status_namespaces: "{{ ray_namespaces | default('') or _ray_host.namespace }}"
_ray_status_kubeconfig: "{{ ray_kubeconfig | default('') or _ray_host.kubeconfig }}"
_ray_status_context: "{{ ray_context | default('') or _ray_host.context }}"

_ray_host: "{{ _ray_of_roles if _ray_is_fleet | bool else {'name': '', 'namespace': '', 'kubeconfig': '', 'context': ''} }}"
_ray_of_roles:
  name: "{{ raycluster_name | default('') or rayservice_name | default('') or rayjob_name | default('') or _ray_in_manifest.name }}"
  namespace: >-
    {{ raycluster_namespace | default('') or rayservice_namespace | default('') or rayjob_namespace | default('') or _ray_in_manifest.namespace }}
  kubeconfig: "{{ raycluster_kubeconfig | default('') or rayservice_kubeconfig | default('') or rayjob_kubeconfig | default('') }}"
  context: "{{ raycluster_context | default('') or rayservice_context | default('') or rayjob_context | default('') }}"
_ray_in_manifest: >-
  {{ lookup('rayops.k8s.ray_identity', src=raycluster_src, name=raycluster_name | default(''), patches=raycluster_patches | default([]))
     if raycluster_src | default('') else {'name': '', 'namespace': ''} }}
