"""The Route that leads to the dashboard on OpenShift."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.exposure import ingress_options, uses_route
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import descriptive_labels, object_metadata, without_reserved
from ..names import head_service_name, shortened
from ..ports import dashboard_service_port, head_service_ports


def render_route(spec: ClusterSpec) -> Json | None:
    if not uses_route(spec):
        return None
    options, number = ingress_options(spec), dashboard_service_port(spec)
    names = {port["port"]: port["name"] for port in head_service_ports(spec) if port["protocol"] == "TCP"}
    body: Json = {
        "to": {"kind": "Service", "name": head_service_name(spec), "weight": 100},
        "port": {"targetPort": names.get(number, number)},
        "wildcardPolicy": "None",
        **{field: options[field] for field in ("host", "path") if options.get(field)},
    }
    if options.get("tls"):
        body["tls"] = {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"}
    # The default host starts with NAME-NAMESPACE, which must fit one DNS label.
    name = shortened(f"{spec.name}-head-route", 62 - len(spec.namespace))
    metadata = object_metadata(spec, name, descriptive_labels(spec, "head"))
    if without_reserved(spec.annotations):
        metadata["annotations"] = without_reserved(spec.annotations)
    return {"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": metadata, "spec": body}
