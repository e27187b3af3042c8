"""What is stored about a cluster. Every release must be able to open what an earlier one wrote."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

from .._common.objects import Json, Ref
from .._manifest.raycluster.model import ClusterSpec, Settings, cluster_spec

IN_CONFIG_MAP, IN_RAYCLUSTER = "ConfigMap", "RayCluster"


@dataclass(frozen=True)
class RecordState:
    """The progress that a later pass needs and cannot read off the Pods."""

    settings: Json = field(default_factory=dict)
    #: Stored before the head is created, so that a repeated create cannot make a second one.
    head: str = ""
    #: Once that Pod has been seen, its name is spent.
    head_created: bool = False
    #: UID of a head whose restart was consented to.
    head_restart: str = ""
    #: UIDs of workers that a run was asked to remove.
    removals: tuple[str, ...] = ()
    #: Generated objects, listed before they are made, so that none is ever orphaned.
    objects: tuple[Ref, ...] = ()
    #: The manifest's other documents, as "Kind name", for teardown to list.
    others: tuple[str, ...] = ()
    #: The keeper's options that were given: enabled (absent means auto), image and service_account.
    keeper: Json = field(default_factory=dict)
    #: By group, its last spec that became Ready, while no Pod of the current one has.
    proven: Json = field(default_factory=dict)
    #: By group, the maxReplicas to store once its surplus is drained; null to remove the group.
    pending_bounds: Json = field(default_factory=dict)
    deleting: bool = False
    #: Keys of a later release, kept as they are.
    unknown: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: Json) -> RecordState:
        names = {item.name for item in dataclasses.fields(cls)} - {"unknown"}
        known: Json = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
        known["objects"] = tuple(Ref(*entry) for entry in known.get("objects", ()))
        unknown = {key: value for key, value in stored.items() if key not in names}
        return cls(unknown=unknown, **{key: value for key, value in known.items() if key in names})

    def to_json(self) -> Json:
        return {**self.unknown, **{key: value for key, value in vars(self).items() if value and key != "unknown"}}


@dataclass(frozen=True)
class Record:
    #: The normalised RayCluster: apiVersion, kind, metadata and spec.
    document: Json
    generation: int = 0
    status: Json = field(default_factory=dict)
    state: RecordState = field(default_factory=RecordState)
    #: Of the Kubernetes object that holds the record; empty until it is stored.
    metadata: Json = field(default_factory=dict)
    kind: str = IN_CONFIG_MAP

    @property
    def name(self) -> str:
        return str(self.document["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.metadata.get("uid", ""))

    @property
    def deleting(self) -> bool:
        return self.state.deleting or "deletionTimestamp" in self.metadata

    @property
    def has_keeper(self) -> bool:
        return bool(self.state.keeper.get("enabled", self.document["spec"].get("enableInTreeAutoscaling")))

    def wanted(self) -> Record:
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

    def spec(self) -> ClusterSpec:
        document = {**self.wanted().document, "metadata": {**self.document["metadata"], "uid": self.uid}}
        return cluster_spec(document, Settings.from_json(self.state.settings))

    def with_state(self, **changes: object) -> Record:
        return dataclasses.replace(self, state=dataclasses.replace(self.state, **changes))  # type: ignore[arg-type]

    def as_raycluster(self) -> Json:
        held = {key: self.metadata[key] for key in ("uid", "creationTimestamp") if key in self.metadata}
        metadata = {**self.document["metadata"], **held, "generation": self.generation}
        return {**self.document, "metadata": metadata, "status": self.status}
