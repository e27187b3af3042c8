"""Hands a Pod to the batch scheduler that the settings name."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.scheduling import SCHEDULER_NAMES
from .kai import kai_labels
from .scheduler_plugins import coscheduling_labels
from .volcano import volcano_annotations, volcano_labels
from .yunikorn import yunikorn_annotations, yunikorn_labels

_LABELS = {
    "volcano": volcano_labels,
    "yunikorn": yunikorn_labels,
    "kai-scheduler": kai_labels,
    "scheduler-plugins": coscheduling_labels,
}
_ANNOTATIONS = {"volcano": volcano_annotations, "yunikorn": yunikorn_annotations}


def add_scheduling(pod: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    scheduler = spec.settings.batch_scheduler
    if scheduler not in SCHEDULER_NAMES:
        return
    pod["spec"]["schedulerName"] = SCHEDULER_NAMES[scheduler]
    pod["metadata"]["labels"].update(_LABELS[scheduler](spec))
    if scheduler in _ANNOTATIONS:
        pod["metadata"]["annotations"].update(_ANNOTATIONS[scheduler](spec, group))


def scheduling_inputs(spec: ClusterSpec) -> Json:
    """A Pod joins its queue once. The annotations hold counts, so they are patched in place instead."""
    scheduler = spec.settings.batch_scheduler
    return {"batch_scheduler": {"name": scheduler, **_LABELS[scheduler](spec)}} if scheduler in _LABELS else {}
