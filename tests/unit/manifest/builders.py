"""A minimal RayCluster, edited by dotted paths so that a test case fits one line."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from ansible_collections.rayops.k8s.plugins.module_utils._common.objects import Json
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.model import (
    ClusterSpec,
    Settings,
    cluster_spec,
)
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.normalise import normalise_cluster

HEAD = "spec.headGroupSpec"
WORKER = "spec.workerGroupSpecs.0"
HEAD_RAY = f"{HEAD}.template.spec.containers.0"
WORKER_POD = f"{WORKER}.template.spec"
WORKER_RAY = f"{WORKER_POD}.containers.0"
IMAGE = "ray:test"

Edits = Mapping[str, Any]


def template() -> Json:
    return {"spec": {"containers": [{"name": "ray", "image": IMAGE}]}}


def document(edits: Edits | None = None) -> Json:
    result: Json = {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "demo", "namespace": "ml"},
        "spec": {
            "headGroupSpec": {"template": template()},
            "workerGroupSpecs": [{"groupName": "small", "replicas": 2, "template": template()}],
        },
    }
    for path, value in (edits or {}).items():
        *parents, last = path.split(".")
        node: Any = result
        for key in parents:
            node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
        if isinstance(node, list):
            node[int(last) : int(last) + 1] = [copy.deepcopy(value)]
        else:
            node[last] = copy.deepcopy(value)
    return result


def cluster(edits: Edits | None = None, **settings: Any) -> ClusterSpec:
    return cluster_spec(normalise_cluster(document(edits))[0], Settings(**settings))
