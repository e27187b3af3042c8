"""What the Pods of a RayService's cluster get."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..labels import SERVE
from .containers import default_variables, literals

# Short, so that replicas go on serving while GCS is away.
_TIMEOUTS = {
    "RAY_timeout_ms_task_wait_for_death_info": "0",
    "RAY_gcs_server_request_timeout_seconds": "5",
    "RAY_SERVE_KV_TIMEOUT_S": "5",
}
# Ray drops uploaded code after ten minutes, once no replica has it. Ray counts this in 32 bits of milliseconds.
_KEEPS_CODE = {"RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": str(20 * 24 * 3600)}


def add_serving(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if spec.serves:
        default_variables(pod_spec["containers"][0], literals({**_TIMEOUTS, **(_KEEPS_CODE if group.is_head else {})}))


def serving_labels(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    """The head takes traffic only once its proxy is known to be healthy; a worker's probe sees to that."""
    return {SERVE: "false" if group.is_head or spec.settings.head_only_proxy else "true"} if spec.serves else {}
