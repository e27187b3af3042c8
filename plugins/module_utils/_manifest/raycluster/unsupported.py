"""Requests that only KubeRay's operator, or a controller that watches it, can honour."""

from __future__ import annotations

from typing import Any

from ..findings import Findings
from .model import ClusterSpec

_KUEUE_PREFIX = "kueue.x-k8s.io/"


def idle_termination(value: Any, path: str, findings: Findings) -> None:
    """A schema rule. The field must not reach the record, where Ray's autoscaler would act on it."""
    if value:
        findings.warn(path, "is ignored: idle clusters are not suspended or deleted. Schedule a suspend or a teardown.")


def check_supported(spec: ClusterSpec, findings: Findings) -> None:
    if spec.raw.get("managedBy") == "kueue.x-k8s.io/multikueue":
        findings.refuse("spec.managedBy", "MultiKueue is not supported. Remove the field.")
    for key in spec.labels:
        if key.startswith(_KUEUE_PREFIX):
            findings.warn(
                f"metadata.labels.{key}",
                "is not used: Kueue does not admit this cluster, so its Pods start at once, outside the queue's quota. "
                "Move the label to the Pod templates to use Kueue's Pod integration.",
            )
