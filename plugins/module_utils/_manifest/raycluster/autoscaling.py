"""What a manifest says about Ray's autoscaler, and the rules for it."""

from __future__ import annotations

import json

from ..._common.objects import Json
from ..findings import Findings
from ..syntax import port_number
from ..variables import container_names, literal_value, variable_names
from .images import running_release
from .model import ClusterSpec, GroupSpec

AUTOSCALER = "autoscaler"
V2_VARIABLE = "RAY_enable_autoscaler_v2"
COMMAND_VARIABLE = "KUBERAY_GEN_AUTOSCALER_START_CMD"
RESIZE_ANNOTATION = "ray.io/ippr"

_PATH = "spec.autoscalerOptions"
_HEAD_POD = "spec.headGroupSpec.template.spec"
_V2_BY_DEFAULT = (2, 47)
_TURN_ON = "Set spec.enableInTreeAutoscaling to true, or remove this."
_NEGATIVE = "is negative. Give zero or more."


def autoscaler_options(spec: ClusterSpec) -> Json:
    options: Json = spec.raw.get("autoscalerOptions", {})
    return options


def runs_v2(spec: ClusterSpec) -> bool:
    """Whether autoscaler v2 runs, by the manifest's choice or by Ray's. An unknown Ray is taken to be recent."""
    if not spec.autoscaling:
        return False
    declared = _declared_version(spec)
    return declared == "v2" if declared else (running_release(spec) or _V2_BY_DEFAULT) >= _V2_BY_DEFAULT


def resizes_in_place(spec: ClusterSpec) -> bool:
    return runs_v2(spec) and bool(spec.annotations.get(RESIZE_ANNOTATION))


def _declared_version(spec: ClusterSpec) -> str:
    return str(autoscaler_options(spec).get("version", "")) or _version_by_variable(spec)


def _version_by_variable(spec: ClusterSpec) -> str:
    value = literal_value(spec.head.ray_container, V2_VARIABLE).lower()
    return "v2" if value in ("1", "true") else "v1" if value else ""


def check_autoscaling(spec: ClusterSpec, findings: Findings) -> None:
    options = autoscaler_options(spec)
    if options.get("idleTimeoutSeconds", 0) < 0:
        findings.refuse(f"{_PATH}.idleTimeoutSeconds", _NEGATIVE)
    if COMMAND_VARIABLE in variable_names(options):
        findings.refuse(f"{_PATH}.env", f"sets {COMMAND_VARIABLE}, which is generated. Use command and args instead.")
    for index, written in enumerate(spec.raw.get("workerGroupSpecs", ())):
        _check_v2_fields(spec, written, f"spec.workerGroupSpecs[{index}]", findings)
    _check_resizing(spec, findings)
    if spec.autoscaling:
        _check_head(spec, findings)
        for path, group in spec.groups_by_path().items():
            _check_group(spec, group, path, findings)
            _check_node_shape(group, path, findings)
        return
    if options:
        findings.warn(_PATH, f"is not used, because autoscaling is off. {_TURN_ON}")
    if _version_by_variable(spec) == "v2":
        findings.refuse(f"{_HEAD_POD}.containers[0].env", f"sets {V2_VARIABLE}, but autoscaling is off. {_TURN_ON}")


def _check_v2_fields(spec: ClusterSpec, written: Json, path: str, findings: Findings) -> None:
    if written.get("idleTimeoutSeconds", 0) < 0:
        findings.refuse(f"{path}.idleTimeoutSeconds", _NEGATIVE)
    for field, is_set in (
        ("idleTimeoutSeconds", "idleTimeoutSeconds" in written),
        ("priority", written.get("priority")),
    ):
        if is_set and not spec.autoscaling:
            findings.warn(f"{path}.{field}", f"is not used, because autoscaling is off. {_TURN_ON}")
        elif is_set and not runs_v2(spec):
            findings.refuse(f"{path}.{field}", f"needs autoscaler v2. Set {_PATH}.version to v2, or remove this.")
    release = running_release(spec)
    if written.get("priority") and runs_v2(spec) and release and release < (2, 56):
        findings.refuse(f"{path}.priority", "needs Ray 2.56 or later. Use a newer Ray, or remove this.")


def _check_resizing(spec: ClusterSpec, findings: Findings) -> None:
    path = f"metadata.annotations.{RESIZE_ANNOTATION}"
    if resizes_in_place(spec):
        findings.warn(
            path,
            "lets the autoscaler patch and resize every Pod in the namespace, and the admin role may not be able to "
            "grant pods/resize. Deploy with an account that has that right, or remove this.",
        )
    elif spec.annotations.get(RESIZE_ANNOTATION):
        findings.warn(path, "is not used, because only autoscaler v2 resizes Pods. Turn that on, or remove this.")


def _check_head(spec: ClusterSpec, findings: Findings) -> None:
    head, options = spec.head, autoscaler_options(spec)
    if "version" in options and V2_VARIABLE in variable_names(head.ray_container):
        findings.refuse(f"{_PATH}.version", f"cannot be combined with the head's {V2_VARIABLE}. Remove the variable.")
    if AUTOSCALER in container_names(head.pod_spec):
        findings.refuse(f"{_HEAD_POD}.containers", f"has one named {AUTOSCALER}, like the generated one. Rename it.")
    if head.pod_spec.get("automountServiceAccountToken") is False and not spec.settings.autoscaler_via_keeper:
        findings.warn(
            f"{_HEAD_POD}.automountServiceAccountToken",
            f"leaves the autoscaler with no credentials. Remove it, or mount a token through {_PATH}.volumeMounts.",
        )
    release = running_release(spec)
    if port_number(head.start_params.get("port", "")) not in (None, 6379) and release and release < (2, 61):
        findings.warn(
            "spec.headGroupSpec.rayStartParams.port",
            "reaches the autoscaler through --gcs-address, which a Ray before 2.61 may lack. Use 6379 if it fails.",
        )


def _check_group(spec: ClusterSpec, group: GroupSpec, path: str, findings: Findings) -> None:
    if group.suspended:
        findings.refuse(
            f"{path}.suspend", "is not seen by the autoscaler. Set minReplicas and maxReplicas to 0 instead."
        )
    if runs_v2(spec) and group.pod_spec.get("restartPolicy", "") not in ("", "Never"):
        field = f"{path}.template.spec.restartPolicy"
        if autoscaler_options(spec).get("version") == "v2":
            findings.refuse(field, "must be Never for autoscaler v2, which allows one Ray node a Pod. Remove it.")
        else:
            findings.warn(field, "is replaced by Never, because this Ray runs autoscaler v2. Remove it.")


def _are_whole_amounts(quoted_json: str) -> bool:
    try:
        amounts = json.loads(quoted_json[1:-1].replace("\\", ""))
    except (ValueError, RecursionError):
        return False
    return isinstance(amounts, dict) and all(isinstance(amount, int) for amount in amounts.values())


def _check_node_shape(group: GroupSpec, path: str, findings: Findings) -> None:
    """The autoscaler sizes a node from the manifest by rules of its own, and stops where it cannot."""
    for key in ("num-cpus", "num-gpus", "memory"):
        if not group.start_params.get(key, "0").strip().isdecimal():
            findings.refuse(f"{path}.rayStartParams.{key}", "is read by the autoscaler as a whole number. Give one.")
    if not _are_whole_amounts(group.start_params.get("resources", "'{}'")):
        findings.refuse(
            f"{path}.rayStartParams.resources",
            "is read by the autoscaler as quoted JSON with whole numbers. Write it as a mapping of whole numbers.",
        )
    resources = group.ray_container.get("resources", {})
    in_container = any("cpu" in resources.get(section, {}) for section in ("limits", "requests"))
    if not (in_container or "CPU" in group.resources or "num-cpus" in group.start_params):
        findings.refuse(
            f"{path}.template.spec.containers[0].resources",
            "gives no CPU amount, without which the autoscaler stops. Add a cpu limit or request.",
        )
    for key in group.resources:
        known = "GPU" if key.lower().endswith("gpu") else {"cpu": "CPU", "memory": "memory"}.get(key.lower(), key)
        if key != known:
            findings.warn(f"{path}.resources.{key}", f"is a custom resource to the autoscaler. Write it as {known}.")
