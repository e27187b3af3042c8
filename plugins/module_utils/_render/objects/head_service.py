"""The Service by which workers and users reach the head."""

from __future__ import annotations

import copy

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import descriptive_labels, node_selector, object_metadata, without_reserved
from ..names import head_service_name
from ..ports import head_service_ports


def render_head_service(spec: ClusterSpec) -> Json:
    head = spec.raw["headGroupSpec"]
    base = head.get("headService", {})
    base_metadata = base.get("metadata", {})
    selector = node_selector(spec, "head")

    labels = {**without_reserved(base_metadata.get("labels", {})), **descriptive_labels(spec, "head"), **selector}
    metadata = object_metadata(spec, head_service_name(spec), labels)
    annotations = {**base_metadata.get("annotations", {}), **spec.raw.get("headServiceAnnotations", {})}
    if annotations:
        metadata["annotations"] = annotations
    if base_metadata.get("finalizers"):
        metadata["finalizers"] = base_metadata["finalizers"]

    service_spec = {
        "type": head.get("serviceType", "ClusterIP"),
        **base.get("spec", {}),
        "selector": selector,
        "ports": head_service_ports(spec),
    }
    if service_spec["type"] == "ClusterIP" and "headService" not in head and not spec.settings.head_cluster_ip:
        # Workers can then start as soon as GCS answers, before the head is Ready.
        service_spec.update(clusterIP="None", publishNotReadyAddresses=True)
    return copy.deepcopy({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service_spec})
