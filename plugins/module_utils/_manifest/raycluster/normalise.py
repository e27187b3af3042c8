"""Turns a RayCluster, however it was written, into plain JSON with one type a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._common.objects import Json
from ..findings import Findings
from ..limits import check_shape
from .fields import CLUSTER


def normalise_cluster(document: Mapping[str, Any]) -> tuple[Json, tuple[str, ...]]:
    """Return a new document and warnings. No default is filled in: callers need to see what was written."""
    check_shape(document)
    findings = Findings()
    return read_cluster(document, findings), findings.conclude()


def read_cluster(document: Mapping[str, Any], findings: Findings) -> Json:
    """As much of the document as could be read. It is whole only if no problem was found."""
    cluster = CLUSTER(document, "", findings) or {}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": cluster.get("metadata", {}),
        "spec": cluster.get("spec", {}),
    }
