"""Volcano: one PodGroup for the whole cluster."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.scheduling import VOLCANO_PRIORITY, VOLCANO_QUEUE, VOLCANO_TIER, VOLCANO_TOPOLOGY
from ..labels import object_metadata, without_reserved
from .gang import gang_size


def render_volcano_group(spec: ClusterSpec) -> Json | None:
    # A PodGroup with no Pods would still hold its share of the queue.
    if spec.settings.batch_scheduler != "volcano" or spec.suspended:
        return None
    body = gang_size(spec)
    for field, label in (("queue", VOLCANO_QUEUE), ("priorityClassName", VOLCANO_PRIORITY)):
        if spec.labels.get(label):
            body[field] = spec.labels[label]
    if spec.labels.get(VOLCANO_TOPOLOGY):
        body["networkTopology"] = {"mode": spec.labels[VOLCANO_TOPOLOGY]}
        if VOLCANO_TIER in spec.labels:
            body["networkTopology"]["highestTierAllowed"] = int(spec.labels[VOLCANO_TIER])
    metadata = object_metadata(spec, _group_name(spec))
    if without_reserved(spec.annotations):
        metadata["annotations"] = without_reserved(spec.annotations)
    return {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": metadata, "spec": body}


def volcano_labels(spec: ClusterSpec) -> dict[str, str]:
    return {label: spec.labels[label] for label in (VOLCANO_QUEUE, VOLCANO_PRIORITY) if spec.labels.get(label)}


def volcano_annotations(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    return {"scheduling.k8s.io/group-name": _group_name(spec), "volcano.sh/task-spec": group.name}


def _group_name(spec: ClusterSpec) -> str:
    return f"ray-{spec.name}-pg"
