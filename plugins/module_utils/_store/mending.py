"""Makes what it can of a record that somebody has edited, or restored from a backup."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from functools import lru_cache

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json
from .._manifest.findings import Findings
from .._manifest.raycluster.fields import cluster_fields
from .._manifest.raycluster.model import MAX_REPLICAS, ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL, Settings, cluster_spec
from .._render.revision import revision
from .encoding import compact
from .record import AnyRecord, Record

_ORIGIN = (ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL)
#: By kind, the way from the document to its cluster's fields.
_CLUSTER_PATHS = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
    "RayCronJob": ("spec", "jobTemplate", "rayClusterSpec"),
}


class FieldsDamaged(RayOpsError):
    def __init__(self, rest: Record, problem: str) -> None:
        #: Without the fields that cannot be read. It will do for a teardown, or to be replaced from a manifest.
        self.rest = rest
        advice = "Deploy it from its manifest" if rest.KIND == "RayCluster" else "Correct it there"
        super().__init__(f"The record in {rest.holder} {rest.ref.name} has been edited: {problem} {advice}.")


def mended(record: AnyRecord) -> AnyRecord:
    written, held = record.document["metadata"], record.metadata
    origin = {key: value for key, value in written.get("labels", {}).items() if key in _ORIGIN}
    if origin and record.KIND == "RayCluster":
        # By which a job or a service knows its cluster once the owner reference has been lost.
        held = {**held, "labels": {**held["labels"], **origin, MANAGED_BY: MANAGER}}
    document = {**record.document, "metadata": {**written, "namespace": held["namespace"]}}
    stored = record.cluster_fields()
    fields, problem = _typed(compact(stored), has_counts=record.KIND == "RayCluster") if stored else ("", "")
    if fields:
        document = _replaced(document, _CLUSTER_PATHS[record.KIND], json.loads(fields))
    record = dataclasses.replace(record, document=document, metadata=held, needs_mending=bool(fields))
    if problem:
        raise FieldsDamaged(record, problem)
    return record


def _replaced(within: Json, path: Sequence[str], value: Json) -> Json:
    return {**within, path[0]: _replaced(within[path[0]], path[1:], value)} if path else value


@lru_cache(maxsize=16)
def _typed(stored: str, *, has_counts: bool) -> tuple[str, str]:
    """The cluster's fields with their proper types, or empty if they have them; and the first problem."""
    findings, written = Findings(), json.loads(stored)
    typed = cluster_fields(written, "spec", findings) or {}
    for index, group in enumerate(typed.get("workerGroupSpecs", ()) if has_counts else ()):
        # Every deploy stores all three.
        for field, default in (("replicas", 0), ("minReplicas", 0), ("maxReplicas", MAX_REPLICAS)):
            if field not in group:
                group[field] = default
                findings.refuse(f"spec.workerGroupSpecs[{index}].{field}", "is missing.")
    if not findings.problems and not _differ(written, typed):
        return "", ""
    spec = cluster_spec({"spec": typed}, Settings())
    for group in (spec.head, *spec.groups):
        # Raises where too little is left.
        revision(spec, group)
    return compact(typed), next(iter(findings.problems), "")


def _differ(written: object, typed: object) -> bool:
    """In a value that both have: a field of a later release is no damage."""
    if isinstance(written, dict) and isinstance(typed, dict):
        return any(_differ(written[key], typed[key]) for key in written.keys() & typed.keys())
    if isinstance(written, list) and isinstance(typed, list):
        return len(written) != len(typed) or any(map(_differ, written, typed))
    return type(written) is not type(typed)
