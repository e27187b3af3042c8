"""A RayService's Gateway and HTTPRoute, under KubeRay's names."""

from __future__ import annotations

from collections.abc import Mapping

from ..._common.objects import Json, Ref
from ..labels import CLUSTER
from .service_endpoints import own_labels

GATEWAY_API = "gateway.networking.k8s.io/v1"
_GROUP = GATEWAY_API.partition("/")[0]


def gateway_refs(name: str) -> list[Ref]:
    return [Ref(GATEWAY_API, "Gateway", f"{name}-gateway"), Ref(GATEWAY_API, "HTTPRoute", f"{name}-httproute")]


def backend_name(cluster: str) -> str:
    return f"{cluster}-serve-svc"


def render_backend(document: Json, serve_service: Json, cluster: str) -> Json:
    """A Service for one cluster's proxies, inside Kubernetes only."""
    spec = serve_service["spec"]
    ports = [{key: value for key, value in port.items() if key != "nodePort"} for port in spec["ports"]]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": backend_name(cluster), "labels": own_labels(document)},
        "spec": {"selector": {**spec["selector"], CLUSTER: cluster}, "ports": ports},
    }


def render_gateway(document: Json, gateway_class: str, port: int, weights: Mapping[str, int]) -> list[Json]:
    """`weights` are by Service."""
    gateway, route = gateway_refs(document["metadata"]["name"])
    backends = [
        {"group": "", "kind": "Service", "name": name, "port": port, "weight": weight}
        for name, weight in weights.items()
    ]
    specs = {
        gateway: {"gatewayClassName": gateway_class, "listeners": [{"name": "http", "protocol": "HTTP", "port": 80}]},
        route: {
            "parentRefs": [{"group": _GROUP, "kind": "Gateway", "name": gateway.name}],
            "rules": [{"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": backends}],
        },
    }
    return [
        {
            "apiVersion": GATEWAY_API,
            "kind": ref.kind,
            "metadata": {"name": ref.name, "labels": own_labels(document)},
            "spec": spec,
        }
        for ref, spec in specs.items()
    ]
