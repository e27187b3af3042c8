"""Lets a reader who sees only placeholders tell which Pods are up to date.

A group's revision is a hash of its credentials too, against which a guess could be tried. So the record notes it, by
the hash that such a reader computes, only while a Pod shows both the revision and the credentials anyway.
"""

from __future__ import annotations

import json

from .._common.objects import Json
from .._kube.client import Client
from .._kube.resources import POD
from .._manifest.raycluster.model import ClusterSpec
from .._render.labels import CLUSTER, REVISION
from .._render.revision import revision
from .encoding import WITHHELD, compact
from .raycluster import ClusterRecord
from .record import Record

_ENOUGH_PODS = 5


def current_revisions(record: Record, spec: ClusterSpec) -> dict[str, str]:
    """By group, the revision of its Pods that are up to date."""
    noted = _noted(record)
    seen = {group.name: revision(spec, group) for group in (spec.head, *spec.groups)}
    return {name: noted.get(one, one) for name, one in seen.items()}


def revisions_note(client: Client, record: Record, public: Record) -> str:
    """Asks for Pods only where some are about to come or go."""
    if not (isinstance(record, ClusterRecord) and isinstance(public, ClusterRecord) and record.uid):
        return "{}"
    spec, before, note = record.spec, _noted(record), {}
    for group, shown in zip((spec.head, *spec.groups), (public.spec.head, *public.spec.groups)):
        real, seen = revision(spec, group), revision(public.spec, shown)
        if real == seen and seen not in before:
            continue
        # A writer that cannot read the credentials passes on what it found.
        real = before[seen] if real == seen else real
        has_to_run = not spec.suspended and (group.is_head or group.desired_replicas)
        if (has_to_run and real in before.values()) or (
            (has_to_run or real in before.values()) and _has_pods(client, record.name, real)
        ):
            note[seen] = real
    return compact(note)


def _noted(record: Record) -> Json:
    try:
        return dict(json.loads(record.metadata.get("annotations", {}).get(WITHHELD, "{}")))
    except (TypeError, ValueError):
        return {}


def _has_pods(client: Client, cluster: str, wanted: str) -> bool:
    query = {"labelSelector": f"{CLUSTER}={cluster},{REVISION}={wanted}", "limit": str(_ENOUGH_PODS)}
    page = client.request("GET", POD.path(client.namespace), POD.plural, query=query)
    living = [pod for pod in page["items"] or () if "deletionTimestamp" not in pod["metadata"]]
    return bool(living or page["metadata"].get("continue"))
