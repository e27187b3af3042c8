"""The variables that Ray, its autoscaler and users' scripts expect in a Pod."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..labels import CLUSTER, GROUP
from ..names import head_fqdn, head_service_name
from ..ports import gcs_port
from .containers import default_variables, field_references, force_variables, literals
from .start_params import gcs_address, start_command

_FIELD_PATHS = {
    "RAY_CLUSTER_NAME": f"metadata.labels['{CLUSTER}']",
    "RAY_CLUSTER_NAMESPACE": "metadata.namespace",
    "RAY_CLOUD_INSTANCE_ID": "metadata.name",
    "RAY_NODE_TYPE_NAME": f"metadata.labels['{GROUP}']",
}


def address_variables(spec: ClusterSpec, group: GroupSpec) -> list[Json]:
    port = gcs_port(spec)
    return literals({"RAY_PORT": str(port), "RAY_ADDRESS": f"127.0.0.1:{port}" if group.is_head else gcs_address(spec)})


def add_environment(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    for container in pod_spec.get("initContainers", ()):
        force_variables(container, _head_variables(spec))

    ray = pod_spec["containers"][0]
    if not group.is_head:
        force_variables(ray, _head_variables(spec))
    force_variables(ray, field_references(_FIELD_PATHS))
    force_variables(ray, literals({"KUBERAY_GEN_RAY_START_CMD": start_command(spec, group)}))
    default_variables(ray, address_variables(spec, group))
    # Ray also reads the first of these to learn that it is on Kubernetes, and picks its autoscaler by it.
    default_variables(
        ray, literals({"RAY_USAGE_STATS_KUBERAY_IN_USE": "1", "RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE": "1"})
    )


def _head_variables(spec: ClusterSpec) -> list[Json]:
    return literals({"FQ_RAY_IP": head_fqdn(spec), "RAY_IP": head_service_name(spec)})
