---
galaxy_info:
  author: rayops
  description: Deploy, scale, inspect and tear down a Ray cluster on Kubernetes, with no operator.
  license: Apache-2.0
  min_ansible_version: "2.15"
  galaxy_tags:
    - kubernetes
    - ray
dependencies: []
