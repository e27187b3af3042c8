"""Requests that only KubeRay's operator, or a controller that watches it, can honour."""

from __future__ import annotations

from ..findings import Findings
from .model import ClusterSpec


def check_supported(spec: ClusterSpec, findings: Findings) -> None:
    if spec.raw.get("managedBy") == "kueue.x-k8s.io/multikueue":
        findings.refuse("spec.managedBy", "MultiKueue is not supported. Remove the field.")
