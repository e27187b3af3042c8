"""The history collector: a sidecar that ships a node's logs and events to object storage."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.collector import COLLECTOR, collector_options
from ..._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL, ClusterSpec, GroupSpec
from ..canonical import canonical
from ..names import head_fqdn
from ..ports import dashboard_port
from .containers import default_variables, field_references, literals
from .limit_range import fitted
from .sidecar import add_sidecar, sidecar_auth_inputs

_EVENTS_PORT = 8084
_RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}
_EXPORT_EVENTS = {
    "RAY_enable_ray_event": "true",
    "RAY_enable_core_worker_ray_event_to_aggregator": "true",
    "RAY_DASHBOARD_AGGREGATOR_AGENT_EVENTS_EXPORT_ADDR": f"http://localhost:{_EVENTS_PORT}/v1/events",
}


def add_collector(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    options = collector_options(spec)
    if not options:
        return
    variables = {
        "RAY_CLUSTER_NAME": spec.name,
        "RAY_CLUSTER_NAMESPACE": spec.namespace,
        "RAY_ROLE": "Head" if group.is_head else "Worker",
        "EVENTS_PORT": str(_EVENTS_PORT),
        **_cluster_facts(spec),
    }
    if group.is_head:
        variables["RAY_DASHBOARD_ADDRESS"] = f"http://localhost:{dashboard_port(spec)}"
    container = {
        "name": COLLECTOR,
        "image": options["image"],
        "imagePullPolicy": options.get("imagePullPolicy", "IfNotPresent"),
        "env": [*field_references({"POD_IP": "status.podIP"}), *literals(variables)],
        "resources": options.get("resources") or fitted(_RESOURCES, spec.settings.limit_ranges),
    }
    add_sidecar(pod_spec, spec, group, container, options.get("env", []))
    default_variables(pod_spec["containers"][0], literals(_EXPORT_EVENTS))


def collector_inputs(spec: ClusterSpec) -> Json:
    options = collector_options(spec)
    if not options:
        return {}
    inputs = {"collectorOptions": canonical(options, "collectorOptions"), "auth": sidecar_auth_inputs(spec)}
    return {"historyServerOptions": {**inputs, **_cluster_facts(spec)}}


def _cluster_facts(spec: ClusterSpec) -> dict[str, str]:
    owner = {"OWNER_KIND": spec.labels.get(ORIGIN_KIND_LABEL, ""), "OWNER_NAME": spec.labels.get(ORIGIN_NAME_LABEL, "")}
    return {"FQ_RAY_IP": head_fqdn(spec), **(owner if all(owner.values()) else {})}
