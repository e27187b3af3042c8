---
_rayjob_is_built_in: "{{ rayjob_image is truthy and not (rayjob_src or rayjob_definition) }}"
