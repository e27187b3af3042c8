"""Pod labels and annotations that change in place."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection

from ...._common.objects import Json
from ...._manifest.raycluster.model import ClusterSpec, GroupSpec
from ...._ray.pods import CONFIG_NOTE, HOSTS, METADATA_STAMP, Pod
from ...._render.labels import GROUP, node_selector
from ...._render.pod.assemble import render_pod
from ..observe.snapshot import Snapshot
from .model import CONTROLLER, RECLAIMED, Plan, Relabel

_SECTIONS = ("labels", "annotations")


def stamped_pod(spec: ClusterSpec, group: GroupSpec, config: str = "") -> Json:
    """The group's Pod as it is created, with what later passes need to know about it."""
    pod = render_pod(spec, group)
    notes = {METADATA_STAMP: _stamp(_changeable(pod)), **({HOSTS: str(group.hosts)} if group.hosts > 1 else {})}
    annotations = {**pod["metadata"].get("annotations", {}), **notes, **({CONFIG_NOTE: config} if config else {})}
    return {**pod, "metadata": {**pod["metadata"], "annotations": annotations}}


def plan_relabels(spec: ClusterSpec, snapshot: Snapshot, plan: Plan) -> list[Relabel]:
    """Stamps are compared, not values, so what a webhook or a person adds or alters is left alone."""
    going = {step.pod.uid for steps in (plan.delete, plan.drain, plan.held) for step in steps}
    relabels = [
        Relabel(pod, _reclaiming(spec, snapshot, pod), RECLAIMED)
        for pod in snapshot.pods
        if (pod.is_orphan or pod.lacks_labels) and not pod.terminating and pod.uid not in going
    ]
    relabels += plan_controllers(snapshot, going)
    for group in (spec.head, *spec.groups):
        pods = snapshot.pods.heads if group.is_head else snapshot.pods.workers_by_group.get(group.name)
        if not pods:
            continue
        rendered = render_pod(spec, group)
        wanted, current = _changeable(rendered), rendered["metadata"]["labels"]["rayops.k8s/revision"]
        stamp = _stamp(wanted)
        relabels += [
            Relabel(pod, _patch(pod.metadata_stamp, wanted, stamp))
            for pod in pods
            # An outdated Pod keeps the labels that its process was started with.
            if pod.metadata_stamp != stamp and pod.revision == current and not pod.terminating and pod.uid not in going
        ]
    return relabels


def plan_controllers(snapshot: Snapshot, going: Collection[str]) -> list[Relabel]:
    record = snapshot.record
    return [
        Relabel(pod, {"ownerReferences": record.pod_owners()}, CONTROLLER)
        for pod in snapshot.pods
        if pod.owner_uid == record.uid and pod.has_controller != record.has_keeper
        if not (pod.lacks_labels or pod.terminating or pod.uid in going)
    ]


def _reclaiming(spec: ClusterSpec, snapshot: Snapshot, pod: Pod) -> Json:
    labels = {**node_selector(spec, "head"), GROUP: pod.group} if pod.lacks_labels else {}
    return {"labels": labels, "ownerReferences": snapshot.record.pod_owners()}


def _changeable(pod: Json) -> Json:
    """Keys that describe how the Pod was started, or that a RayService sets later, are left out."""
    fixed = ("rayops.k8s/", "ray.io/ft-enabled", "ray.io/external-storage-namespace", "ray.io/serve")
    return {
        section: {key: value for key, value in pod["metadata"].get(section, {}).items() if not key.startswith(fixed)}
        for section in _SECTIONS
    }


def _stamp(metadata: Json) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode()).hexdigest()[:12]
    return ";".join([digest, *(",".join(sorted(metadata[section])) for section in _SECTIONS)])


def _patch(old_stamp: str, wanted: Json, stamp: str) -> Json:
    old_keys = dict(zip(_SECTIONS, old_stamp.split(";")[1:]))
    patch = {
        section: {**dict.fromkeys(filter(None, old_keys.get(section, "").split(","))), **wanted[section]}
        for section in _SECTIONS
    }
    patch["annotations"][METADATA_STAMP] = stamp
    return patch
