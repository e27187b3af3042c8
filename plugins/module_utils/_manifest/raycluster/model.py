"""Typed, read-only views of a normalised RayCluster. They share the document's mappings: never mutate them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import Any

from ..._common.objects import Json

HEAD_GROUP = "headgroup"
MAX_REPLICAS = 2**31 - 1
FAULT_TOLERANCE_ANNOTATION = "ray.io/ft-enabled"
ORIGIN_KIND_LABEL = "ray.io/originated-from-crd"
ORIGIN_NAME_LABEL = "ray.io/originated-from-cr-name"
HOLDS_TOKEN, LACKS_TOKEN = "holds the token", "lacks the token"


@dataclass(frozen=True)
class Settings:
    """KubeRay's operator-wide switches, which are module options here."""

    cluster_domain: str = "cluster.local"
    wait_for_gcs: bool = True
    wait_for_gcs_resources: Json | None = None
    inject_probes: bool = True
    login_shell: bool = False
    head_cluster_ip: bool = False
    batch_scheduler: str = "none"
    pod_disruption_budget: Json | None = None
    protect_from_drain: bool = False
    #: A switch, or a mapping.
    pod_monitor: Any = None
    redis_cleanup: bool = True
    ingress_on_openshift: bool = False
    # The rest are no options of the modules, which learn them from the server, the file or an action.
    openshift: bool = False
    #: The items of the namespace's LimitRanges.
    limit_ranges: Sequence[Json] = ()
    #: Serve runs no proxy on the workers.
    head_only_proxy: bool = False
    #: A RayService's workers are evicted one at a time: they have no other budget, and the keeper can follow them.
    serving_budget: bool = False
    #: The record is a ConfigMap, so the keeper answers Ray's autoscaler in the API server's place.
    autoscaler_via_keeper: bool = False
    #: HOLDS_TOKEN or LACKS_TOKEN, where the user has a Secret of their own with the cluster's name.
    namesake_secret: str = ""
    #: By group, the numbers of its last restart and of the one before.
    restarts: Json | None = None
    #: By group, the digests of the Secrets and ConfigMaps that it was last restarted for.
    config_stamps: Json | None = None
    token_rotations: int = 0
    #: The nodes that have been evacuated, and not freed since.
    avoided_nodes: Sequence[str] = ()
    #: Karpenter makes this Kubernetes cluster's nodes. It is looked for only once nodes are avoided.
    karpenter: bool = False
    #: What exposes the dashboard besides the cluster's own fields: a document of the file, or a RayService's field.
    exposed_by: str = ""
    #: The token is on although the manifest has no authOptions, since the dashboard was exposed when the Pods began.
    implied_token: bool = False
    #: The default namespace in Redis of a cluster that was taken over, in place of the record's UID.
    storage_namespace: str = ""
    #: The cluster's queue label puts its Pods in Kueue's queue.
    kueue: bool = False

    @classmethod
    def from_json(cls, mapping: Mapping[str, Any]) -> Settings:
        """Unknown keys are ignored and null means the default, so module parameters can be passed whole."""
        return cls(**{field.name: mapping[field.name] for field in fields(cls) if mapping.get(field.name) is not None})

    def to_json(self) -> Json:
        """Only the values that differ from the defaults."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }


OPTION_SETTINGS = tuple(takewhile(lambda name: name != "openshift", (field.name for field in fields(Settings))))


@dataclass(frozen=True)
class GroupSpec:
    """The head or one worker group. Counts are in replicas, each of `hosts` Pods."""

    name: str
    is_head: bool
    template: Json
    start_params: dict[str, str]
    resources: dict[str, str]
    labels: dict[str, str]
    replicas: int
    min_replicas: int
    max_replicas: int
    hosts: int
    suspended: bool
    workers_to_delete: tuple[str, ...]

    @property
    def desired_replicas(self) -> int:
        if self.is_head:
            return 1
        if self.suspended:
            return 0
        return min(max(self.replicas, self.min_replicas), self.max_replicas)

    @property
    def template_metadata(self) -> Json:
        metadata: Json = self.template.get("metadata", {})
        return metadata

    @property
    def pod_spec(self) -> Json:
        pod_spec: Json = self.template.get("spec", {})
        return pod_spec

    @property
    def ray_container(self) -> Json:
        """The template's first container, as the user wrote it."""
        containers: list[Json] = self.pod_spec.get("containers", [])
        return containers[0] if containers else {}


@dataclass(frozen=True)
class ClusterSpec:
    """A whole cluster. `uid` is its record's, and empty until there is one."""

    name: str
    namespace: str
    uid: str
    labels: dict[str, str]
    annotations: dict[str, str]
    raw: Json
    settings: Settings
    head: GroupSpec
    groups: tuple[GroupSpec, ...]
    ray_version: str
    suspended: bool
    autoscaling: bool
    fault_tolerant: bool
    upgrade_strategy: str

    @property
    def serves(self) -> bool:
        """Whether the cluster belongs to a RayService."""
        return self.labels.get(ORIGIN_KIND_LABEL) == "RayService"

    @property
    def worker_pods(self) -> int:
        return sum(group.desired_replicas * group.hosts for group in self.groups)

    def groups_by_path(self) -> dict[str, GroupSpec]:
        """The head and the worker groups, keyed by field path for use in messages."""
        workers = {f"spec.workerGroupSpecs[{index}]": group for index, group in enumerate(self.groups)}
        return {"spec.headGroupSpec": self.head, **workers}


def cluster_spec(document: Mapping[str, Any], settings: Settings) -> ClusterSpec:
    """View a normalised RayCluster with the CRD's defaults applied."""
    metadata = document.get("metadata", {})
    annotations = metadata.get("annotations", {})
    raw = document.get("spec", {})
    legacy_fault_tolerance = annotations.get(FAULT_TOLERANCE_ANNOTATION, "").lower() == "true"
    return ClusterSpec(
        name=metadata.get("name", ""),
        namespace=metadata.get("namespace") or "default",
        uid=metadata.get("uid") or "",
        labels=metadata.get("labels", {}),
        annotations=annotations,
        raw=raw,
        settings=settings,
        head=_group_spec(raw.get("headGroupSpec", {}), is_head=True),
        groups=tuple(_group_spec(group, is_head=False) for group in raw.get("workerGroupSpecs", ())),
        ray_version=raw.get("rayVersion", ""),
        suspended=raw.get("suspend", False),
        autoscaling=raw.get("enableInTreeAutoscaling", False),
        fault_tolerant="gcsFaultToleranceOptions" in raw or legacy_fault_tolerance,
        upgrade_strategy=raw.get("upgradeStrategy", {}).get("type", ""),
    )


def _group_spec(raw: Json, is_head: bool) -> GroupSpec:
    return GroupSpec(
        name=HEAD_GROUP if is_head else raw.get("groupName", ""),
        is_head=is_head,
        template=raw.get("template", {}),
        start_params=raw.get("rayStartParams", {}),
        resources=raw.get("resources", {}),
        labels=raw.get("labels", {}),
        replicas=1 if is_head else raw.get("replicas", 0),
        min_replicas=1 if is_head else raw.get("minReplicas", 0),
        max_replicas=1 if is_head else raw.get("maxReplicas", MAX_REPLICAS),
        hosts=raw.get("numOfHosts", 1),
        suspended=raw.get("suspend", False),
        workers_to_delete=tuple(raw.get("scaleStrategy", {}).get("workersToDelete") or ()),
    )
