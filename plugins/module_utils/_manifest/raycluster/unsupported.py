"""Requests that only KubeRay's operator, or a controller that watches it, can honour."""

from __future__ import annotations

from ..findings import Findings
from .model import ClusterSpec

_KUEUE_PREFIX = "kueue.x-k8s.io/"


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
