"""What a manifest says about Kueue."""

from __future__ import annotations

from .model import ClusterSpec

PREFIX = "kueue.x-k8s.io/"
API_VERSIONS = (f"{PREFIX}v1beta2", f"{PREFIX}v1beta1")
QUEUE = f"{PREFIX}queue-name"
POD_GROUP = f"{PREFIX}pod-group-name"
#: The cluster's labels that mean the same on a Pod.
FOR_PODS = (QUEUE, f"{PREFIX}priority-class", f"{PREFIX}max-exec-time-seconds")


def queue_labels(spec: ClusterSpec) -> dict[str, str]:
    """Empty for a cluster that is in no queue."""
    return {key: spec.labels[key] for key in FOR_PODS if spec.labels.get(key)} if spec.settings.kueue else {}


def template_with_a_queue(spec: ClusterSpec) -> str:
    """The path of the first label by which a template speaks to Kueue itself."""
    for path, group in spec.groups_by_path().items():
        for key in (QUEUE, POD_GROUP):
            if key in group.template_metadata.get("labels", {}):
                return f"{path}.template.metadata.labels.{key}"
    return ""
