"""A group's Pod."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..auth import rotation_note
from ..labels import REVISION, pod_annotations, pod_labels
from ..revision import revision
from ..schedulers.choice import add_scheduling
from .redis import redis_annotations
from .self_drain import self_drain_note
from .serving import serving_labels
from .spec import render_pod_spec


def render_pod(spec: ClusterSpec, group: GroupSpec) -> Json:
    """Complete but for name, owner and index labels, so that one rendering serves the whole group."""
    pod_spec = render_pod_spec(spec, group)
    notes = {**redis_annotations(spec, group), **rotation_note(spec), **self_drain_note(pod_spec, spec, group)}
    metadata: Json = {
        "namespace": spec.namespace,
        "labels": {**pod_labels(spec, group), **serving_labels(spec, group), REVISION: revision(spec, group)},
        "annotations": {**pod_annotations(spec, group), **notes},
    }
    if group.template_metadata.get("finalizers"):
        metadata["finalizers"] = list(group.template_metadata["finalizers"])
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec}
    add_scheduling(pod, spec, group)
    return pod
