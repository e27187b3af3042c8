"""The Ingress that leads to the dashboard."""

from __future__ import annotations

import copy

from ..._common.objects import Json
from ..._manifest.raycluster.exposure import has_ingress, ingress_options, uses_route
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import descriptive_labels, object_metadata, without_reserved
from ..names import head_service_name
from ..ports import dashboard_service_port

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"


def render_ingress(spec: ClusterSpec) -> Json | None:
    if not has_ingress(spec) or uses_route(spec):
        return None
    options = ingress_options(spec)
    path = {
        "path": options.get("path") or "/",
        "pathType": options.get("pathType", "Prefix"),
        "backend": {"service": {"name": head_service_name(spec), "port": {"number": dashboard_service_port(spec)}}},
    }
    host = {"host": options["host"]} if options.get("host") else {}
    body: Json = {"rules": [{**host, "http": {"paths": [path]}}]}
    if options.get("tls"):
        body["tls"] = [{key: copy.copy(value) for key, value in entry.items() if value} for entry in options["tls"]]

    metadata = object_metadata(spec, f"{spec.name}-head-ingress", descriptive_labels(spec, "head"))
    annotations = without_reserved(spec.annotations)
    ingress_class = annotations.pop(_CLASS_ANNOTATION, "")
    if ingress_class:
        body["ingressClassName"] = ingress_class
    if annotations:
        metadata["annotations"] = annotations
    return {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": body}
