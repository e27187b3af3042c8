"""YuniKorn, which reads a gang from the Pods' own annotations."""

from __future__ import annotations

import json

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.scheduling import GANG_LABEL, YUNIKORN_APP, YUNIKORN_QUEUE, YUNIKORN_TASK_GROUPS
from ..names import shortened
from .gang import formatted, gang_pods, pod_requests

_TASK_GROUP_NAME = "yunikorn.apache.org/task-group-name"
_PLACEMENT = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")


def yunikorn_labels(spec: ClusterSpec) -> dict[str, str]:
    labels = {"applicationId": spec.labels.get(YUNIKORN_APP, ""), "queue": spec.labels.get(YUNIKORN_QUEUE, "")}
    if GANG_LABEL in spec.labels and not labels["applicationId"]:
        # Without one, all of a namespace's Pods would be one application, and so one gang.
        labels["applicationId"] = shortened(f"{spec.namespace}-{spec.name}", 63)
    return {key: value for key, value in labels.items() if value}


def yunikorn_annotations(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    if GANG_LABEL not in spec.labels:
        return {}
    if spec.annotations.get(YUNIKORN_TASK_GROUPS):
        return {YUNIKORN_TASK_GROUPS: spec.annotations[YUNIKORN_TASK_GROUPS], _TASK_GROUP_NAME: group.name}
    # One task group with no members would make YuniKorn drop them all.
    task_groups = [_task_group(spec, member) for member in (spec.head, *spec.groups) if gang_pods(spec, member)]
    annotations = {YUNIKORN_TASK_GROUPS: json.dumps(task_groups, sort_keys=True, separators=(",", ":"))}
    return {**annotations, _TASK_GROUP_NAME: group.name} if gang_pods(spec, group) else annotations


def _task_group(spec: ClusterSpec, group: GroupSpec) -> Json:
    return {
        "name": group.name,
        "minMember": gang_pods(spec, group),
        "minResource": formatted(pod_requests(spec, group)),
        **{field: group.pod_spec[field] for field in _PLACEMENT if group.pod_spec.get(field)},
    }
