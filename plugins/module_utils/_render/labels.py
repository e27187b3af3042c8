"""Labels and annotations of generated objects. The `ray.io` ones are KubeRay's, so existing monitors keep working."""

from __future__ import annotations

from collections.abc import Mapping

from .._common.objects import MANAGED_BY, MANAGER, Json
from .._manifest.raycluster.model import FAULT_TOLERANCE_ANNOTATION, ORIGIN_KIND_LABEL, ClusterSpec, GroupSpec
from .._manifest.raycluster.user_command import OVERWRITE_COMMAND, overwrites_command

CLUSTER = "ray.io/cluster"
NODE_TYPE = "ray.io/node-type"
GROUP = "ray.io/group"
REPLICA_INDEX = "ray.io/worker-group-replica-index"
REPLICA_NAME = "ray.io/worker-group-replica-name"
HOST_INDEX = "ray.io/replica-host-index"
IDENTIFIER = "ray.io/identifier"
IS_RAY_NODE = "ray.io/is-ray-node"
SERVE = "ray.io/serve"
APP_NAME = "app.kubernetes.io/name"
REVISION = "rayops.k8s/revision"
#: On the proxies, of two clusters, that the serve Service selects during an upgrade in steps.
SPLIT = "rayops.k8s/split"
#: With protect_from_drain, on the Pods that have no work and may be evicted.
IDLE = "rayops.k8s/idle"

# Annotations.
SELF_DRAIN = "rayops.k8s/self-drain"  # On a worker that has the hook.
RAY_VERSION = "rayops.k8s/ray-version"
OPTIONAL = "rayops.k8s/optional"  # The object is skipped where the caller may not make it.
RETAIN = "rayops.k8s/retain"  # The object gets no owner, and outlives the cluster.

#: Keeps the node autoscalers from evicting a Pod to empty its node.
_NOT_FOR_SAVINGS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
_RESERVED = frozenset((CLUSTER, NODE_TYPE, GROUP, MANAGED_BY, REPLICA_INDEX, REPLICA_NAME, HOST_INDEX))


def without_reserved(entries: Mapping[str, str]) -> dict[str, str]:
    """Drop the keys that selectors and planning rely on from a user's labels or annotations."""
    return {key: value for key, value in entries.items() if key not in _RESERVED and not key.startswith(f"{MANAGER}/")}


def cluster_labels(spec: ClusterSpec) -> dict[str, str]:
    """What every generated object carries."""
    return {CLUSTER: spec.name, MANAGED_BY: MANAGER}


def object_metadata(spec: ClusterSpec, name: str, labels: Mapping[str, str] | None = None) -> Json:
    return {"name": name, "namespace": spec.namespace, "labels": {**(labels or {}), **cluster_labels(spec)}}


def node_selector(spec: ClusterSpec, node_type: str) -> dict[str, str]:
    return {**cluster_labels(spec), NODE_TYPE: node_type}


def descriptive_labels(spec: ClusterSpec, node_type: str) -> dict[str, str]:
    """Labels that users may override, and which no selector therefore uses."""
    return {IDENTIFIER: f"{spec.name}-{node_type}", APP_NAME: "kuberay"}


def pod_labels(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    node_type = "head" if group.is_head else "worker"
    return {
        IS_RAY_NODE: "yes",
        **descriptive_labels(spec, node_type),
        **without_reserved({**group.template_metadata.get("labels", {}), **group.labels}),
        **node_selector(spec, node_type),
        GROUP: group.name,
    }


def pod_annotations(spec: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    stays = group.is_head or spec.labels.get(ORIGIN_KIND_LABEL) == "RayJob"
    annotations = {
        **(_NOT_FOR_SAVINGS if stays else {}),
        **without_reserved(group.template_metadata.get("annotations", {})),
    }
    if overwrites_command(spec, group):
        annotations[OVERWRITE_COMMAND] = "true"
    if group.is_head:
        annotations[FAULT_TOLERANCE_ANNOTATION] = "true" if spec.fault_tolerant else "false"
    if spec.ray_version:
        annotations[RAY_VERSION] = spec.ray_version
    return annotations
