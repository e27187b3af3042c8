"""A RayService's two stable Services, which outlive its clusters."""

from __future__ import annotations

import dataclasses

from ..._common.objects import MANAGED_BY, MANAGER, Json
from ..._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL, ClusterSpec, Settings, cluster_spec
from ..._manifest.rayservice.serve_config import serve_config
from ..._manifest.rayservice.spec import http_port
from ..labels import CLUSTER, SERVE, SPLIT, cluster_labels, node_selector, without_reserved
from ..ports import serve_service_ports
from .head_service import render_head_service
from .service_cluster import with_exposure


def serve_service_name(document: Json) -> str:
    written = document["spec"].get("serveService", {}).get("metadata", {}).get("name")
    return str(written or f"{document['metadata']['name']}-serve-svc")


def stable_service_names(document: Json) -> list[str]:
    return [f"{document['metadata']['name']}-head-svc", serve_service_name(document)]


def serve_url(document: Json) -> str:
    """Inside Kubernetes."""
    namespace = document["metadata"].get("namespace") or "default"
    return f"http://{serve_service_name(document)}.{namespace}.svc:{serve_http_port(document)}"


def serve_http_port(document: Json) -> int:
    """The serve Service's port that leads to Serve's HTTP proxy."""
    cluster = cluster_spec({**document, "spec": document["spec"]["rayClusterConfig"]}, Settings())
    wanted = str(http_port(serve_config(document)))
    numbers = {port.get("name"): port["containerPort"] for port in cluster.head.ray_container.get("ports", ())}

    def rank(port: Json) -> tuple[bool, bool]:
        return str(numbers.get(port["targetPort"], port["targetPort"])) != wanted, port["name"] != "serve"

    return int(min(_serve_service(document, cluster)["spec"]["ports"], key=rank)["port"])


def render_stable_services(document: Json, cluster: ClusterSpec) -> list[Json]:
    """The serve Service comes last, since its selector says which cluster has the traffic."""
    exposed = dataclasses.replace(cluster, raw=with_exposure(cluster.raw, document["spec"]["rayClusterConfig"]))
    return [_head_service(document, exposed), _serve_service(document, exposed)]


def selecting_both(serve_service: Json, split: str) -> Json:
    """The serve Service, for the labelled proxies of two clusters."""
    selector = {key: value for key, value in serve_service["spec"]["selector"].items() if key != CLUSTER}
    return {**serve_service, "spec": {**serve_service["spec"], "selector": {**selector, SPLIT: split}}}


def own_labels(document: Json) -> dict[str, str]:
    return {ORIGIN_NAME_LABEL: document["metadata"]["name"], ORIGIN_KIND_LABEL: document["kind"], MANAGED_BY: MANAGER}


def _head_service(document: Json, cluster: ClusterSpec) -> Json:
    # serviceType is how people expose Serve. Only headService.spec.type exposes the dashboard and GCS.
    head = {key: value for key, value in cluster.raw["headGroupSpec"].items() if key != "serviceType"}
    named = dataclasses.replace(cluster, name=document["metadata"]["name"], raw={**cluster.raw, "headGroupSpec": head})
    service = render_head_service(named)
    del service["metadata"]["labels"][CLUSTER]
    service["metadata"]["labels"].update(own_labels(document))
    service["spec"]["selector"] = node_selector(cluster, "head")
    return service


def _serve_service(document: Json, cluster: ClusterSpec) -> Json:
    written = document["spec"].get("serveService", {})
    metadata, spec = written.get("metadata", {}), written.get("spec", {})
    labels = {**without_reserved(metadata.get("labels", {})), SERVE: f"{document['metadata']['name']}-serve"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {
            **metadata,
            "name": serve_service_name(document),
            "namespace": cluster.namespace,
            "labels": {**labels, **own_labels(document)},
        },
        "spec": {
            "type": cluster.raw["headGroupSpec"].get("serviceType", "ClusterIP"),
            **spec,
            "selector": {**cluster_labels(cluster), SERVE: "true"},
            "ports": _ports(spec.get("ports", []), serve_service_ports(cluster)),
        },
    }


def _ports(written: list[Json], of_head: list[Json]) -> list[Json]:
    """A written port takes the place of the head's that has its name or its number."""
    ports = [
        {
            **port,
            "name": port.get("name") or f"{port['port']}-port",
            "protocol": port.get("protocol", "TCP"),
            "targetPort": port.get("targetPort") or port["port"],
        }
        for port in written
    ]
    names, numbers = {port["name"] for port in ports}, {(port["port"], port["protocol"]) for port in ports}
    ports += [port for port in of_head if port["name"] not in names and (port["port"], port["protocol"]) not in numbers]
    return sorted(ports, key=lambda port: (port["name"], port["port"]))
