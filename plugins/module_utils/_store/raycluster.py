"""The record of a RayCluster."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property

from .._common.objects import MANAGED_BY, MANAGER, Json
from .._manifest.raycluster.model import ClusterSpec, Settings, cluster_spec
from .._render.labels import CLUSTER
from .encoding import compact
from .record import Record, State


@dataclass(frozen=True)
class ClusterState(State):
    #: Stored before the head is created, so that a repeated create cannot make a second one.
    head: str = ""
    #: Once that Pod has been seen, its name is spent.
    head_created: bool = False
    #: UID of a head whose restart was consented to.
    head_restart: str = ""
    #: UIDs of workers that a run was asked to remove.
    removals: tuple[str, ...] = ()
    #: By group, its last spec that became Ready, while no Pod of the current one has.
    proven: Json = field(default_factory=dict)
    #: By group, the maxReplicas to store once its surplus is drained; null to remove the group.
    pending_bounds: Json = field(default_factory=dict)
    #: By group and by Secret or ConfigMap: its digest, when that changed, and a digest of which keys are read.
    config: Json = field(default_factory=dict)
    #: The option suspend_when_idle.
    suspend_when_idle: int = 0
    #: The manifest's idleTerminationOptions. They are kept out of the spec, where Ray's autoscaler would act on them.
    idle_termination: Json = field(default_factory=dict)
    #: The option lifetime: its `seconds`, when it `ends`, and when the keeper has `warned` of that.
    lifetime: Json = field(default_factory=dict)
    #: The last attempt that a RayJob was about to submit. Its write fails an idle suspension that is under way.
    last_job: str = ""
    #: Why the keeper has suspended it, if it has.
    idle_suspension: str = ""
    #: Why the keeper is tearing it down, if it is.
    idle_deletion: str = ""
    #: Until KubeRay has let it go: its RayCluster's `uid`, `generation` and `ray_version`, and its Pods' `revisions`.
    takeover: Json = field(default_factory=dict)
    #: It is being handed back to KubeRay.
    handback: bool = False
    #: How often an edit has sent it to the back of Kueue's queue. Pods from before the last time have to go.
    requeues: int = 0
    #: UID of the last head that Kueue has evicted.
    evicted_head: str = ""
    #: See `roster.py`.
    roster: Json = field(default_factory=dict)
    #: By a Ray node and who has killed for memory there, how many kills are known.
    memory_kills: Json = field(default_factory=dict)
    #: See `held.py`.
    meter: Json = field(default_factory=dict)


@dataclass(frozen=True)
class ClusterRecord(Record):
    KIND = "RayCluster"
    STATE = ClusterState

    state: ClusterState = field(default_factory=ClusterState)

    @cached_property
    def spec(self) -> ClusterSpec:
        document = {**self.wanted().document, "metadata": {**self.document["metadata"], "uid": self.uid}}
        return cluster_spec(document, Settings.from_json(self.state.settings))

    @property
    def idle_seconds(self) -> int:
        """After how long the keeper ends an idle cluster; 0 for never."""
        return int(self.state.suspend_when_idle or self.state.idle_termination.get("timeoutSeconds", 0))

    @property
    def kuberay_uid(self) -> str:
        """Of the RayCluster by which KubeRay's operator still has its Pods."""
        return str(self.state.takeover.get("uid", ""))

    @property
    def is_deleted_when_idle(self) -> bool:
        return not self.state.suspend_when_idle and self.state.idle_termination.get("policy") == "Delete"

    @property
    def needs_keeper(self) -> bool:
        return super().needs_keeper or bool(self.idle_seconds or self.state.lifetime)

    def pod_owners(self) -> list[Json]:
        """`kubectl drain` takes a Pod that has a controller to be one that will be replaced."""
        return [{**owner, "controller": self.has_keeper} for owner in self.owner_references()]

    def readable(self) -> Json:
        idle = {
            "suspend_when_idle": self.state.suspend_when_idle,
            "lifetime": self.state.lifetime.get("seconds"),
            "idleTerminationOptions": self.state.idle_termination,
        }
        return {**self.document, **{key: value for key, value in idle.items() if value}}

    def asked_for(self) -> object:
        return Record.asked_for(self.with_state(config={}))

    def cluster_fields(self) -> Json:
        return dict(self.document["spec"])

    def labels(self) -> dict[str, str]:
        return {CLUSTER: self.name, MANAGED_BY: MANAGER}

    def intent(self) -> object:
        return self.uid

    def asks(self) -> Json:
        """Leaves out what Ray's autoscaler writes while a run waits."""
        spec = dict(self.wanted().document["spec"])
        groups, head = spec.pop("workerGroupSpecs", ()), dict(spec.pop("headGroupSpec"))
        service = spec.pop("headServiceAnnotations", None), head.pop("headService", None), head.pop("serviceType", None)
        asks: Json = {"suspend": spec.pop("suspend", None), "cluster": (spec, head), "head service": service}
        for group in map(dict, groups):
            name, replicas = group["groupName"], group.pop("replicas", None)
            counts = [group.pop(key, None) for key in ("minReplicas", "maxReplicas")]
            asks[f"counts {name}"] = counts if spec.get("enableInTreeAutoscaling") else [*counts, replicas]
            asks[f"suspend {name}"] = bool(group.pop("suspend", None))
            asks[f"template {name}"] = {key: value for key, value in group.items() if key != "scaleStrategy"}
        for name, value in self.state.settings.items():
            # Such as each node that is avoided, and each group's restart.
            parts = dict.fromkeys(map(compact, value), True) if isinstance(value, (list, tuple)) else value
            for part, item in parts.items() if isinstance(parts, dict) else [("", value)]:
                asks[f"setting {name} {part}"] = item
        return {**asks, "deleting": self.deleting}

    def wanted(self) -> ClusterRecord:
        """The record as it will be once its pending bounds are stored."""
        pending = self.state.pending_bounds
        if not pending:
            return self
        groups = [
            {**group, "maxReplicas": pending.get(group["groupName"], group["maxReplicas"])}
            for group in self.document["spec"]["workerGroupSpecs"]
        ]
        kept = [{**g, "replicas": min(g["replicas"], g["maxReplicas"])} for g in groups if g["maxReplicas"] is not None]
        document = {**self.document, "spec": {**self.document["spec"], "workerGroupSpecs": kept}}
        return dataclasses.replace(self, document=document).with_state(pending_bounds={})
