"""The coscheduling plugin of Kubernetes' scheduler-plugins."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.scheduling import GANG_LABEL
from ..labels import object_metadata
from .gang import gang_size


def render_coscheduling_group(spec: ClusterSpec) -> Json | None:
    if spec.settings.batch_scheduler != "scheduler-plugins" or GANG_LABEL not in spec.labels:
        return None
    metadata = object_metadata(spec, spec.name)
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": metadata,
        "spec": gang_size(spec),
    }


def coscheduling_labels(spec: ClusterSpec) -> dict[str, str]:
    return {"scheduling.x-k8s.io/pod-group": spec.name} if GANG_LABEL in spec.labels else {}
