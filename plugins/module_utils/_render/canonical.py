"""One spelling for Pod specs that mean the same. Revisions hash it, so any change here restarts users' Pods."""

from __future__ import annotations

import json
from typing import Any

from .._common.errors import ManifestError
from .._common.objects import Json
from .._common.quantity import format_quantity, parse_quantity

# Maps whose keys are the user's own, and in which an empty value counts.
_FREE_MAPS = frozenset(("nodeSelector", "matchLabels", "labels", "annotations", "volumeAttributes", "options"))
_QUANTITY_MAPS = frozenset(("limits", "requests", "overhead"))
_QUANTITIES = frozenset(("sizeLimit", "divisor"))
# An empty mapping is kept unless it is known to say nothing: `emptyDir: {}` and `labelSelector: {}` say a lot.
_VOID_WHEN_EMPTY = (
    _FREE_MAPS
    | _QUANTITY_MAPS
    | {"metadata", "resources", "securityContext", "capabilities", "seLinuxOptions", "windowsOptions", "lifecycle"}
    | {"affinity", "nodeAffinity", "podAffinity", "podAntiAffinity", "dnsConfig", "livenessProbe", "readinessProbe"}
)
# Here empty text means "none", while an absent field means "the default one".
_KEPT_WHEN_BLANK = frozenset(("storageClassName",))

_CONTAINER_DEFAULTS: Json = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "stdin": False,
    "stdinOnce": False,
    "tty": False,
}
_PROBE_DEFAULTS: Json = {
    "initialDelaySeconds": 0,
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
# Kubernetes' defaults, by the name of the field that holds the mapping or the list of mappings.
_DEFAULTS: dict[str, Json] = {
    "spec": {
        "restartPolicy": "Always",
        "dnsPolicy": "ClusterFirst",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "enableServiceLinks": True,
        **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"), False),
    },
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER_DEFAULTS),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE_DEFAULTS),
    **{field: {"optional": False} for field in ("secretKeyRef", "configMapKeyRef", "secretRef", "configMapRef")},
    **{field: {"optional": False, "defaultMode": 0o644} for field in ("secret", "configMap")},
    **{field: {"defaultMode": 0o644} for field in ("projected", "downwardAPI")},
    "securityContext": {"privileged": False, "readOnlyRootFilesystem": False},
    "ports": {"protocol": "TCP", "hostPort": 0},
    "httpGet": {"scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "volumeMounts": {"readOnly": False, "mountPropagation": "None"},
    "persistentVolumeClaim": {"readOnly": False},
    "tolerations": {"operator": "Equal"},
}


def canonical(value: Any, field: str) -> Any:
    """A copy of the value of `field` without empty or default entries, with ports sorted and quantities respelt."""
    if isinstance(value, list):
        items = [canonical(item, field) for item in value]
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if field == "ports" else items
    if not isinstance(value, dict):
        return _quantity(value) if field in _QUANTITIES else value
    if field in _QUANTITY_MAPS:
        return {key: _quantity(item) for key, item in value.items()}
    if field in _FREE_MAPS:
        return dict(value)
    defaults = _DEFAULTS.get(field, {})
    if field in ("containers", "initContainers"):
        defaults = {**defaults, "imagePullPolicy": _default_pull_policy(str(value.get("image", "")))}
    entries = ((key, canonical(item, key)) for key, item in value.items())
    return {key: item for key, item in entries if not _is_void(key, item) and item != defaults.get(key)}


def _is_void(field: str, value: Any) -> bool:
    if value == {}:
        return field in _VOID_WHEN_EMPTY
    return value == [] or (value == "" and field not in _KEPT_WHEN_BLANK)


def _quantity(value: Any) -> Any:
    try:
        return format_quantity(parse_quantity(value))
    except ManifestError:  # In a field that only the API server checks.
        return value


def _default_pull_policy(image: str) -> str:
    name, _at, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"
