"""What a manifest says about batch schedulers, and the rules for it."""

from __future__ import annotations

import json
import re

from ..findings import Findings
from .model import ClusterSpec

GANG_LABEL = "ray.io/gang-scheduling-enabled"
VOLCANO_QUEUE = "volcano.sh/queue-name"
VOLCANO_PRIORITY = "ray.io/priority-class-name"
VOLCANO_TOPOLOGY = "volcano.sh/network-topology-mode"
VOLCANO_TIER = "volcano.sh/network-topology-highest-tier-allowed"
YUNIKORN_APP = "yunikorn.apache.org/app-id"
YUNIKORN_QUEUE = "yunikorn.apache.org/queue"
YUNIKORN_TASK_GROUPS = "yunikorn.apache.org/task-groups"
KAI_QUEUE = "kai.scheduler/queue"

# Each value of the `batch_scheduler` setting, and the `schedulerName` that it stands for.
SCHEDULER_NAMES = {
    "volcano": "volcano",
    "yunikorn": "yunikorn",
    "kai-scheduler": "kai-scheduler",
    "scheduler-plugins": "scheduler-plugins-scheduler",
}

_READERS = {
    **dict.fromkeys((VOLCANO_QUEUE, VOLCANO_PRIORITY, VOLCANO_TOPOLOGY, VOLCANO_TIER), "volcano"),
    **dict.fromkeys((YUNIKORN_APP, YUNIKORN_QUEUE, YUNIKORN_TASK_GROUPS), "yunikorn"),
    KAI_QUEUE: "kai-scheduler",
}
_OLD_SCHEDULER_LABEL = "ray.io/scheduler-name"


def check_scheduling(spec: ClusterSpec, findings: Findings) -> None:
    scheduler = spec.settings.batch_scheduler
    if scheduler != "none" and scheduler not in SCHEDULER_NAMES:
        findings.refuse("batch_scheduler", f"is not a known value. Use one of: none, {', '.join(SCHEDULER_NAMES)}.")
        return
    for field, entries in (("labels", spec.labels), ("annotations", spec.annotations)):
        for key in entries:
            if _READERS.get(key, scheduler) != scheduler:
                findings.warn(f"metadata.{field}.{key}", f"is not used. Set batch_scheduler to {_READERS[key]}.")
    if spec.labels.get(_OLD_SCHEDULER_LABEL, scheduler) != scheduler:
        findings.warn(f"metadata.labels.{_OLD_SCHEDULER_LABEL}", "does not choose the scheduler. Set batch_scheduler.")
    if scheduler == "none":
        if GANG_LABEL in spec.labels:
            findings.warn(
                f"metadata.labels.{GANG_LABEL}",
                "is not used: Kubernetes' in-tree gang scheduling is not supported. Set batch_scheduler.",
            )
        return
    if scheduler == "volcano" and VOLCANO_TIER in spec.labels:
        if not re.fullmatch(r"[0-9]{1,9}", spec.labels[VOLCANO_TIER]):
            findings.refuse(f"metadata.labels.{VOLCANO_TIER}", "must be a whole number. Write it in digits.")
        elif not spec.labels.get(VOLCANO_TOPOLOGY):
            findings.warn(f"metadata.labels.{VOLCANO_TIER}", f"is not used without {VOLCANO_TOPOLOGY}. Add that.")
    if scheduler == "yunikorn" and YUNIKORN_TASK_GROUPS in spec.annotations and GANG_LABEL not in spec.labels:
        findings.warn(f"metadata.annotations.{YUNIKORN_TASK_GROUPS}", f"is not used without {GANG_LABEL}. Add that.")
    if scheduler == "yunikorn" and _has_empty_task_group(spec.annotations.get(YUNIKORN_TASK_GROUPS, "[]")):
        findings.warn(
            f"metadata.annotations.{YUNIKORN_TASK_GROUPS}",
            "has a task group with no minMember, so YuniKorn forms no gang at all. Remove that task group.",
        )
    for path, group in spec.groups_by_path().items():
        if group.pod_spec.get("schedulerName", "") not in ("", "default-scheduler", SCHEDULER_NAMES[scheduler]):
            findings.warn(
                f"{path}.template.spec.schedulerName", "is replaced, because batch_scheduler is set. Remove it."
            )


def _has_empty_task_group(written: str) -> bool:
    try:
        return any(not task_group.get("minMember") for task_group in json.loads(written))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
