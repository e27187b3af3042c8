"""GCS fault tolerance, on either backend."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.fault_tolerance import uses_volume
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..objects.gcs_volume import add_gcs_volume, gcs_volume_inputs
from .containers import default_variables, has_variable, literals
from .redis import add_redis, redis_inputs

_RECONNECT_VARIABLE = "RAY_gcs_rpc_server_reconnect_timeout_s"


def add_fault_tolerance(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    add_redis(pod_spec, spec, group)
    add_gcs_volume(pod_spec, spec, group)
    if spec.fault_tolerant and not group.is_head:
        # Ray's own 60 s is less than a new head may take.
        default_variables(pod_spec["containers"][0], literals({_RECONNECT_VARIABLE: "600"}))


def fault_tolerance_inputs(spec: ClusterSpec, group: GroupSpec) -> Json:
    if not spec.fault_tolerant:
        return {}
    if group.is_head:
        return {"gcsFaultToleranceOptions": gcs_volume_inputs(spec) if uses_volume(spec) else redis_inputs(spec)}
    return {} if has_variable(group.ray_container, _RECONNECT_VARIABLE) else {"gcsFaultToleranceOptions": True}
