"""The fields of a RayCluster."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import Any

from ..._common.objects import Json
from .. import kubernetes_schema as kubernetes
from ..findings import Findings
from ..scalar import Scalar
from ..schema import (
    boolean,
    ignored,
    integer,
    list_of,
    map_of,
    number,
    one_of,
    quantity_map,
    record,
    text,
    text_list,
    text_map,
)
from . import feature_fields as features
from .images import running_release
from .model import Settings, cluster_spec


def _ray_version(value: Any, path: str, findings: Findings) -> str | None:
    if isinstance(value, float):
        findings.warn(path, "arrived as a number, in which 2.10 and 2.1 are the same. Put it in quotes.")
    return text(value, path, findings)


def _ray_resources(value: Any, path: str, findings: Findings) -> str | None:
    """Start parameters are shell text, so a mapping is quoted on the user's behalf."""
    if not isinstance(value, Mapping):
        return text(value, path, findings)
    amounts = map_of(number)(value, path, findings) or {}
    whole = {name: int(amount) if amount.is_integer() else amount for name, amount in amounts.items()}
    return shlex.quote(json.dumps(whole, sort_keys=True, separators=(",", ":")))


def _start_parameter(value: Any, path: str, findings: Findings) -> str | None:
    """An unquoted `yes` or `off` switches a flag, as `true` and `false` do."""
    is_switch = isinstance(value, Scalar) and isinstance(value.value, bool)
    return text(value.value if is_switch else value, path, findings)


_GROUP_FIELDS = {
    "template": kubernetes.POD_TEMPLATE,
    "rayStartParams": record({"resources": _ray_resources}, others=_start_parameter),
    "resources": quantity_map,
    "labels": text_map,
}
_HEAD_GROUP = record(
    {
        **_GROUP_FIELDS,
        "serviceType": kubernetes.SERVICE_TYPE,
        "headService": kubernetes.SERVICE,
        "enableIngress": boolean,
        "ingressOptions": features.INGRESS,
    },
    required=("template",),
)
WORKER_GROUP = record(
    {
        **_GROUP_FIELDS,
        "groupName": text,
        **dict.fromkeys(("replicas", "minReplicas", "maxReplicas", "numOfHosts"), integer),
        "idleTimeoutSeconds": integer,
        "priority": integer,
        "suspend": boolean,
        "scaleStrategy": record({"workersToDelete": text_list}),
    },
    required=("groupName", "template"),
)
_AUTOSCALER_OPTIONS = record(
    {
        "version": one_of("v1", "v2"),
        "idleTimeoutSeconds": integer,
        "upscalingMode": one_of("Default", "Aggressive", "Conservative"),
        "image": text,
        "imagePullPolicy": features.PULL_POLICY,
        "resources": kubernetes.RESOURCES,
        "securityContext": kubernetes.SECURITY_CONTEXT,
        "command": text_list,
        "args": text_list,
        "env": kubernetes.ENV,
        "envFrom": kubernetes.ENV_FROM,
        "volumeMounts": kubernetes.VOLUME_MOUNTS,
    }
)
_IDLE_TERMINATION = record({"timeoutSeconds": integer, "policy": one_of("Suspend", "Delete")})


def _idle_termination(value: Any, path: str, findings: Findings) -> Json | None:
    options: Json | None = _IDLE_TERMINATION(value, path, findings)
    if options and path != "spec.idleTerminationOptions":
        findings.warn(path, "is ignored: this cluster ends with its job or service. Remove it.")
    elif options and options.get("timeoutSeconds", 0) <= 0:
        findings.warn(path, "is ignored without a timeoutSeconds above 0. Give one.")
    else:
        return options or None
    return None


_CLUSTER_SPEC = record(
    {
        "rayVersion": _ray_version,
        "suspend": boolean,
        "managedBy": one_of("ray.io/kuberay-operator", "kueue.x-k8s.io/multikueue"),
        "upgradeStrategy": record({"type": one_of("Recreate", "None")}),
        "headServiceAnnotations": text_map,
        "enableInTreeAutoscaling": boolean,
        "autoscalerOptions": _AUTOSCALER_OPTIONS,
        "authOptions": record({"mode": one_of("token", "disabled"), "secretName": text, "enableK8sTokenAuth": boolean}),
        "gcsFaultToleranceOptions": features.FAULT_TOLERANCE,
        "tlsOptions": features.TLS,
        "networkPolicy": features.NETWORK_POLICY,
        "historyServerOptions": features.HISTORY_SERVER,
        "idleTerminationOptions": _idle_termination,
        # Ray writes it under KubeRay, so it is in a manifest only by export.
        "idleSuspend": ignored,
        "headGroupSpec": _HEAD_GROUP,
        "workerGroupSpecs": list_of(WORKER_GROUP),
    },
    required=("headGroupSpec",),
)


def cluster_fields(value: Any, path: str, findings: Findings) -> Json | None:
    spec: Json | None = _CLUSTER_SPEC(value, path, findings)
    if not spec or findings.problems or not spec.get("enableInTreeAutoscaling"):
        return spec
    # Before 2.45, Ray's autoscaler stops at a group that has no rayStartParams.
    if (running_release(cluster_spec({"spec": spec}, Settings())) or (2, 45)) < (2, 45):
        for group in (spec["headGroupSpec"], *spec.get("workerGroupSpecs", ())):
            group.setdefault("rayStartParams", {})
    return spec


# kubectl's copy of the previous manifest would double the record, and repeat any secret in it.
_ANNOTATIONS = record({"kubectl.kubernetes.io/last-applied-configuration": ignored}, others=text)
METADATA = record({"name": text, "namespace": text, "labels": text_map, "annotations": _ANNOTATIONS}, others=ignored)
CLUSTER = record(
    {
        "apiVersion": one_of("ray.io/v1", "ray.io/v1alpha1"),
        "kind": one_of("RayCluster"),
        "metadata": METADATA,
        "spec": cluster_fields,
        "status": ignored,
    },
    required=("spec",),
)
