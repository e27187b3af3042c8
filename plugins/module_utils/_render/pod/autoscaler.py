"""Ray's autoscaler, as a sidecar of the head."""

from __future__ import annotations

import shlex

from ..._common.objects import Json
from ..._manifest.raycluster.autoscaling import AUTOSCALER, COMMAND_VARIABLE, V2_VARIABLE, autoscaler_options, runs_v2
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..autoscaler_link import keeper_variables, mount_credential, restarting
from ..canonical import canonical
from ..labels import CLUSTER
from ..objects.autoscaler_rbac import head_account
from ..ports import gcs_port
from .command import beside_ray
from .containers import default_variables, field_references, fixed_resources, literals
from .limit_range import fitted
from .sidecar import add_sidecar, sidecar_auth_inputs

_CONTAINER_FIELDS = (
    "image",
    "imagePullPolicy",
    "resources",
    "securityContext",
    "command",
    "args",
    "envFrom",
    "volumeMounts",
)
_FIELD_PATHS = {
    "RAY_CLUSTER_NAME": f"metadata.labels['{CLUSTER}']",
    "RAY_CLUSTER_NAMESPACE": "metadata.namespace",
}


def add_autoscaler(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if runs_v2(spec):
        # It knows a Pod as one Ray node, so a container that restarted would be a second node in the same Pod.
        pod_spec["restartPolicy"] = "Never"
    if not (spec.autoscaling and group.is_head):
        return
    options = autoscaler_options(spec)
    via_keeper = spec.settings.autoscaler_via_keeper
    if not via_keeper:
        pod_spec["serviceAccountName"] = head_account(spec)
    if "version" in options:
        default_variables(pod_spec["containers"][0], literals({V2_VARIABLE: str(options["version"] == "v2").lower()}))
    command = _start_command(spec)
    # With its head's name, Ray would ask for that Pod only to make sure of a fresh list, which the keeper's always is.
    link = keeper_variables(spec) if via_keeper else field_references({"RAY_HEAD_POD_NAME": "metadata.name"})
    container = {
        "name": AUTOSCALER,
        "image": group.ray_container["image"],
        "imagePullPolicy": "IfNotPresent",
        **beside_ray(spec, group, restarting(command) if via_keeper else f"exec {command}"),
        "env": [
            *field_references(_FIELD_PATHS),
            *link,
            *literals({"KUBERAY_CRD_VER": "v1", COMMAND_VARIABLE: command}),
        ],
        "resources": fitted(fixed_resources("500m", "512Mi"), spec.settings.limit_ranges),
        **{field: options[field] for field in _CONTAINER_FIELDS if options.get(field)},
    }
    add_sidecar(pod_spec, spec, group, container, options.get("env", []))
    if via_keeper:
        mount_credential(pod_spec, pod_spec["containers"][-1], spec)


def autoscaler_inputs(spec: ClusterSpec, group: GroupSpec) -> Json:
    """Timeouts and the upscaling mode are left out: Ray reads them from the record while it runs."""
    inputs: Json = {"enableInTreeAutoscaling": "v2"} if runs_v2(spec) else {}
    if spec.autoscaling and group.is_head:
        options = autoscaler_options(spec)
        used = {field: options[field] for field in (*_CONTAINER_FIELDS, "env", "version") if field in options}
        inputs.setdefault("enableInTreeAutoscaling", "v1")
        inputs["autoscalerOptions"] = {**canonical(used, "autoscalerOptions"), "auth": sidecar_auth_inputs(spec)}
    return inputs


def _start_command(spec: ClusterSpec) -> str:
    words = ["ray", "kuberay-autoscaler", "--cluster-name", spec.name, "--cluster-namespace", spec.namespace]
    if gcs_port(spec) != 6379:  # Only then, because older Rays lack the option.
        words += ["--gcs-address", f"127.0.0.1:{gcs_port(spec)}"]
    return shlex.join(words)
