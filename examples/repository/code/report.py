"""Prints what the cluster has."""

import ray

ray.init()
print(ray.cluster_resources())
