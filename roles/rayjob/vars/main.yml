---
_rayjob_is_built_in: "{{ rayjob_image is truthy and not (rayjob_src or rayjob_definition) }}"
_rayjob_refusal: >-
  {% if not (rayjob_name or rayjob_src or rayjob_definition) or (rayjob_image and rayjob_cluster)
  or not (_rayjob_is_built_in or rayjob_workers in ['', none]) %}
  Give a manifest (rayjob_src or rayjob_definition), or rayjob_name and rayjob_entrypoint with either
  rayjob_cluster or rayjob_image. rayjob_workers goes with rayjob_image and no manifest.
  {% endif %}
