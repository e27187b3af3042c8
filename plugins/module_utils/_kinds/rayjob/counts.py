"""The counts and bounds of a job's worker groups, which change while it runs."""

from __future__ import annotations

import copy
from collections.abc import Collection

from ..._common.objects import Json

_COUNTS = ("replicas", "minReplicas", "maxReplicas")


def without_counts(cluster: Json) -> Json:
    return {**cluster, "workerGroupSpecs": [_uncounted(group) for group in cluster.get("workerGroupSpecs", ())]}


def recounted_groups(before: Json, after: Json) -> set[str]:
    old = _counts(before)
    return {name for name, counts in _counts(after).items() if counts != old.get(name)}


def with_counts(document: Json, wanted: Json, groups: Collection[str]) -> Json:
    """A live cluster's document with nothing else changed, so that none of its Pods is replaced."""
    document, counts = copy.deepcopy(document), _counts(wanted)
    document["spec"]["workerGroupSpecs"] = [
        {**_uncounted(group), **counts[group["groupName"]]} if group["groupName"] in groups else group
        for group in document["spec"].get("workerGroupSpecs", ())
    ]
    return document


def _counts(cluster: Json) -> dict[str, Json]:
    groups = cluster.get("workerGroupSpecs", ())
    return {group["groupName"]: {key: group[key] for key in _COUNTS if key in group} for group in groups}


def _uncounted(group: Json) -> Json:
    return {key: value for key, value in group.items() if key not in _COUNTS}
