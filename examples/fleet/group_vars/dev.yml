---
raycluster_context: dev
raycluster_namespace: ray-dev
raycluster_image: rayproject/ray:2.61.0-py312
