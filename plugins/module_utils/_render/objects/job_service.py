"""A RayJob's head Service, whose name stays the same from one attempt's cluster to the next."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..labels import node_selector
from ..ports import head_service_ports


def job_service_name(job: str) -> str:
    return f"{job}-head-svc"


def render_job_service(job: str, labels: dict[str, str], cluster: ClusterSpec) -> Json:
    """Always inside the cluster: the cluster's own head Service has the type and node ports that were asked for."""
    ports = [{key: value for key, value in port.items() if key != "nodePort"} for port in head_service_ports(cluster)]
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": job_service_name(job), "labels": labels},
        "spec": {"type": "ClusterIP", "clusterIP": "None", "selector": node_selector(cluster, "head"), "ports": ports},
    }
