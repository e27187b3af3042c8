"""Gives a group's rendered Pod the name and the index labels of one member."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..labels import HOST_INDEX, REPLICA_INDEX, REPLICA_NAME


def place_pod(
    pod: Json,
    spec: ClusterSpec,
    group: GroupSpec,
    name: str,
    replica_index: int,
    replica_name: str = "",
    host_index: int = 0,
) -> Json:
    """A shallow copy: only `metadata` and its labels are new, the rest is shared with `pod`."""
    labels = dict(pod["metadata"]["labels"])
    if not group.is_head:
        labels[REPLICA_INDEX] = str(replica_index)
        if group.hosts > 1:
            labels.update({REPLICA_NAME: replica_name, HOST_INDEX: str(host_index)})
    return {**pod, "metadata": {**pod["metadata"], "name": name, "namespace": spec.namespace, "labels": labels}}
