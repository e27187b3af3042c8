"""The headless Service by which the hosts of a multi-host replica find each other."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import node_selector, object_metadata


def render_worker_service(spec: ClusterSpec) -> Json | None:
    if all(group.hosts == 1 for group in spec.groups):
        return None
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": object_metadata(spec, f"{spec.name}-headless", {"ray.io/headless-worker-svc": spec.name}),
        "spec": {
            "type": "ClusterIP",
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": node_selector(spec, "worker"),
        },
    }
