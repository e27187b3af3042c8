"""The Service that spreads Serve's traffic over all of a cluster's Pods."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.exposure import has_serve_service
from ..._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL, ClusterSpec
from ..labels import SERVE, cluster_labels, object_metadata
from ..ports import serve_service_ports


def render_serve_service(spec: ClusterSpec) -> Json | None:
    if not has_serve_service(spec):
        return None
    labels = {ORIGIN_NAME_LABEL: spec.name, ORIGIN_KIND_LABEL: "RayCluster", SERVE: f"{spec.name}-serve"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": object_metadata(spec, f"{spec.name}-serve-svc", labels),
        "spec": {
            "type": spec.raw["headGroupSpec"].get("serviceType", "ClusterIP"),
            "selector": cluster_labels(spec),
            "ports": serve_service_ports(spec),
        },
    }
