"""The documents beside the Ray one. The API server validates them; this gives their values the types it wants."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._common.objects import Json
from . import kubernetes_schema as kubernetes
from .findings import Findings
from .schema import Rule, as_text, ignored, integer, list_of, open_record, quantity_map, record, text, text_map

_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+")
#: Each kind has its own rule for names. This is what all need in order to stand in a URL.
_NAME = re.compile(r"(?!\.\.?$)[^\s/%?#]{1,253}")


def _matching(pattern: re.Pattern[str], advice: str) -> Rule:
    def rule(value: Any, path: str, findings: Findings) -> str | None:
        written = text(value, path, findings)
        if written is not None and not pattern.fullmatch(written):
            findings.refuse(path, f"is not valid. {advice}")
        return written

    return rule


def _data(value: Any, path: str, findings: Findings) -> Any:
    """A key with no value is an empty entry, which a Pod may refer to."""
    if isinstance(value, Mapping):
        value = {key: "" if item is None else item for key, item in value.items()}
    return text_map(value, path, findings)


_METADATA = open_record(
    {
        "name": _matching(_NAME, "Use lower-case letters, digits, dashes and dots."),
        "namespace": _matching(re.compile(r"[-a-z0-9]{0,63}"), "Use lower-case letters, digits and dashes."),
        "labels": text_map,
        # kubectl's copy of the previous document is stale, and repeats a Secret's data.
        "annotations": record({"kubectl.kubernetes.io/last-applied-configuration": ignored}, others=text),
        **dict.fromkeys(kubernetes.SET_BY_SERVER, ignored),
    },
    required=("name",),
)
_WORKLOAD = open_record(
    {
        "replicas": integer,
        "selector": kubernetes.LABEL_SELECTOR,
        "template": kubernetes.POD_TEMPLATE,
        "volumeClaimTemplates": list_of(open_record({"spec": kubernetes.CLAIM_SPEC})),
    }
)
_FIELDS: dict[str, dict[str, Rule]] = {
    "v1 ConfigMap": {"data": _data, "binaryData": _data},
    "v1 Secret": {"data": _data, "stringData": _data},
    "v1 Service": {"spec": kubernetes.SERVICE_SPEC},
    "v1 Pod": {"spec": kubernetes.POD_SPEC},
    "v1 PersistentVolumeClaim": {"spec": kubernetes.CLAIM_SPEC},
    "v1 PersistentVolume": {"spec": open_record({"csi": kubernetes.CSI, "capacity": quantity_map})},
    "storage.k8s.io/v1 StorageClass": {"parameters": text_map},
    "policy/v1 PodDisruptionBudget": {"spec": open_record({"selector": kubernetes.LABEL_SELECTOR})},
    "networking.k8s.io/v1 NetworkPolicy": {"spec": open_record({"podSelector": kubernetes.LABEL_SELECTOR})},
    "batch/v1 CronJob": {"spec": open_record({"jobTemplate": open_record({"spec": _WORKLOAD})})},
    "batch/v1 Job": {"spec": _WORKLOAD},
    **{f"apps/v1 {kind}": {"spec": _WORKLOAD} for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")},
}
TYPED_KINDS = tuple(key.split()[1] for key in _FIELDS)
_COMMON: dict[str, Rule] = {
    "apiVersion": _matching(_API_VERSION, "Write it like v1 or apps/v1."),
    "metadata": _METADATA,
    "status": ignored,
}


def normalise_other(document: Mapping[str, Any], path: str, findings: Findings) -> Json:
    fields = _FIELDS.get(f"{as_text(document.get('apiVersion'))} {document['kind']}", {})
    other: Json = open_record({**_COMMON, **fields}, required=("apiVersion", "metadata"))(document, path, findings)
    return other
