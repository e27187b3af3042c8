---
# The variables of a deploy without a manifest that were given. In one expression, as Ansible compiles each anew.
_raycluster_template_values: >-
  {{ {'image': raycluster_image, 'ray_version': raycluster_ray_version,
      'workers': raycluster_workers, 'min_workers': raycluster_min_workers, 'max_workers': raycluster_max_workers,
      'head_cpu': raycluster_head_cpu, 'head_memory': raycluster_head_memory, 'head_gpus': raycluster_head_gpus,
      'worker_cpu': raycluster_worker_cpu, 'worker_memory': raycluster_worker_memory, 'worker_gpus': raycluster_worker_gpus}
     | dict2items | rejectattr('value', 'in', ['', none]) | items2dict }}

_raycluster_has_manifest: "{{ raycluster_src is truthy or raycluster_definition is truthy }}"
_raycluster_is_built_in: "{{ raycluster_image is truthy and not _raycluster_has_manifest }}"
_raycluster_template_only: "{{ _raycluster_template_values | reject('eq', 'image') | list }}"
_raycluster_patches: "{{ [raycluster_patches] | flatten(levels=1) | select | list }}"
_raycluster_refusal: >-
  {% if not (raycluster_name or _raycluster_has_manifest) or (_raycluster_template_only and not _raycluster_is_built_in) %}
  Give a manifest (raycluster_src or raycluster_definition), or raycluster_name with raycluster_image,
  or raycluster_name alone to use the stored spec.
  {% if _raycluster_template_only %}These apply only to the second form: raycluster_{{ _raycluster_template_only | join(', raycluster_') }}.
  {% endif %}{% endif %}

# The steps after a deploy need only a name and a namespace. If variables give both, the manifest is not read.
_raycluster_identity: >-
  {{ lookup('rayops.k8s.ray_identity', src=raycluster_src, definition=raycluster_definition or {'kind': 'RayCluster'},
            kind='RayCluster', name=raycluster_name, patches=raycluster_patches)
     if (_raycluster_has_manifest or (raycluster_name and raycluster_patches)) and not (raycluster_name and raycluster_namespace)
     else {'name': '', 'namespace': ''} }}
_raycluster_name: "{{ raycluster_name or _raycluster_identity.name }}"
_raycluster_namespace: "{{ raycluster_namespace or _raycluster_identity.namespace }}"
_raycluster_required_name: "{{ _raycluster_name or undef('Name the cluster with raycluster_name or raycluster_src.') }}"

# A status of one named cluster is mostly a wait, so it asks Ray only in a fleet, which has a table to fill.
_raycluster_usage: >-
  {{ raycluster_usage if raycluster_usage not in ['', none] else _raycluster_name is falsy or _ray_is_fleet | default(false) }}
