"""What is stored about a RayCluster, or a kind that owns some. Every release opens what an earlier one wrote."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from .._common.credential_text import PLACEHOLDER
from .._common.objects import MANAGED_BY, MANAGER, Json, Ref, is_orphan, owner_in
from .._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL
from .._manifest.syntax import is_label_key, is_label_value
from .._render.labels import without_reserved

IN_CONFIG_MAP, IN_RAYCLUSTER = "ConfigMap", "RayCluster"

#: Labels by which a tool tracks what it has applied. It would prune a record that had one, and the Pods with it.
_TRACKING = re.compile(
    r"app\.kubernetes\.io/instance$|[\w.]*(argoproj\.io|fluxcd\.io|applyset\.kubernetes\.io|k14s\.io)/"
)

AnyState = TypeVar("AnyState", bound="State")
AnyRecord = TypeVar("AnyRecord", bound="Record")


def config_map_name(kind: str, name: str) -> str:
    return f"{name}-{kind.lower()}"


def withheld_name(kind: str, name: str) -> str:
    """Of the Secret that holds a record's credentials."""
    return f"{config_map_name(kind, name)}-withheld"


@dataclass(frozen=True)
class State:
    """What a later pass needs, and can read neither in the manifest nor off the Pods."""

    settings: Json = field(default_factory=dict)
    #: The keeper's options that were given: enabled (absent means auto), image and service_account. With auto,
    #: by_default says that a run found it could have the keeper.
    keeper: Json = field(default_factory=dict)
    #: Generated objects, listed before they are made, so that none is ever orphaned.
    objects: tuple[Ref, ...] = ()
    #: The manifest's other documents, as "Kind name", for teardown to list.
    others: tuple[str, ...] = ()
    deleting: bool = False
    #: The current revision's entry in the history.
    revision: Json = field(default_factory=dict)
    #: The entries of the earlier revisions, oldest first.
    history: tuple[Json, ...] = ()
    #: By the number of a revision: running, succeeded or failed.
    outcomes: Json = field(default_factory=dict)
    #: By the part of the record that each concerns. See `_engine/operation.py`.
    operations: Json = field(default_factory=dict)
    #: Oldest first. An owner's are those of its children that have gone. See `incidents.py`.
    incidents: tuple[Json, ...] = ()
    #: The hours that those children have held. See `held.py`.
    former: tuple[Json, ...] = ()
    #: Keys of a later release, kept as they are.
    unknown: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls: type[AnyState], stored: Json) -> AnyState:
        names = {item.name for item in dataclasses.fields(cls)} - {"unknown"}
        known: Json = {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
        known["objects"] = tuple(Ref(*entry) for entry in known.get("objects", ()))
        unknown = {key: value for key, value in stored.items() if key not in names}
        return cls(unknown=unknown, **{key: value for key, value in known.items() if key in names})

    def to_json(self) -> Json:
        return {**self.unknown, **{key: value for key, value in vars(self).items() if value and key != "unknown"}}


@dataclass(frozen=True)
class Record:
    KIND: ClassVar[str]
    STATE: ClassVar[type[State]]

    #: The normalised manifest: apiVersion, kind, metadata and spec.
    document: Json
    generation: int = 0
    status: Json = field(default_factory=dict)
    state: State = field(default_factory=State)
    #: Of the Kubernetes object that holds the record; empty until it is stored.
    metadata: Json = field(default_factory=dict)
    #: The kind of that object.
    holder: str = IN_CONFIG_MAP
    #: The end of a finished job's log.
    logs: str = ""
    #: What is stored has been edited by hand, and `document` is what could be made of it; or its Secret has no owner.
    needs_mending: bool = False
    #: By placeholder, the credentials that were read from its Secret.
    withheld: Json = field(default_factory=dict, compare=False, repr=False)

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
    def standing(self) -> str:
        """Its state in one word, which its label has too."""
        return "Deleting" if self.deleting else self.own_standing()

    def own_standing(self) -> str:
        """Whether or not it is being deleted."""
        if self.document["spec"].get("suspend"):
            return "Suspended"
        holding = {one["type"] for one in self.status.get("conditions", ()) if one["status"] == "True"}
        if "Ready" in holding:
            return "Upgrading" if "UpgradeInProgress" in holding else "Ready"
        return "Queued" if "Queued" in holding else "NotReady"

    @property
    def needs_keeper(self) -> bool:
        """Whether a feature of its works only with the keeper."""
        return bool(
            self.cluster_fields().get("enableInTreeAutoscaling") or self.state.settings.get("protect_from_drain")
        )

    @property
    def insists_on_keeper(self) -> bool:
        enabled = self.state.keeper.get("enabled")
        return self.needs_keeper if enabled is None else bool(enabled)

    @property
    def has_keeper(self) -> bool:
        options = self.state.keeper
        return self.insists_on_keeper or (options.get("enabled") is None and bool(options.get("by_default")))

    @property
    def is_kept_with_its_owner(self) -> bool:
        """Its owner's assignment holds the keeper, and gives it the rights."""
        return bool(self.state.keeper.get("with_owner"))

    @property
    def selected_cluster(self) -> str:
        """The cluster that it runs on without owning it."""
        return ""

    @property
    def ref(self) -> Ref:
        """Of the object that holds it."""
        if self.holder == IN_RAYCLUSTER:
            return Ref("ray.io/v1", IN_RAYCLUSTER, self.name)
        return Ref("v1", IN_CONFIG_MAP, config_map_name(self.KIND, self.name))

    @property
    def lease_name(self) -> str:
        return config_map_name(self.KIND, self.name)

    def cluster_fields(self) -> Json:
        """The RayCluster spec in the manifest; empty if it has none."""
        raise NotImplementedError

    def intent(self) -> object:
        """Changes with each edit, and each new start of its operation."""
        return self.generation, self.state.settings, [one.get("begun") for one in self.state.operations.values()]

    def asks(self) -> Json:
        """What it asks for, in parts. An edit contradicts a waiting task if it changes one that the task claims."""
        return {"spec": (self.generation, self.state.settings), "deleting": self.deleting}

    def wanted(self: AnyRecord) -> AnyRecord:
        """As it will be once all that waits for a drain is stored."""
        return self

    def asked_for(self) -> object:
        """All but what runs have merely observed."""
        return self.document, dataclasses.replace(self.state, outcomes={}, operations={})

    def readable(self) -> Json:
        """The document with embedded text parsed, so that its fields can be compared and its secrets found."""
        return self.document

    def labels(self) -> dict[str, str]:
        return {ORIGIN_NAME_LABEL: self.name, ORIGIN_KIND_LABEL: self.KIND, MANAGED_BY: MANAGER}

    def manifest_labels(self) -> dict[str, str]:
        """Those that its ConfigMap carries: none that would say whose it is. An earlier release stored invalid ones."""
        written = without_reserved(self.document["metadata"].get("labels", {}))
        valid = {key: value for key, value in written.items() if is_label_key(key) and is_label_value(value)}
        public = {key: value for key, value in valid.items() if not PLACEHOLDER.search(value)}
        return {key: value for key, value in public.items() if not (key.startswith("ray.io/") or _TRACKING.match(key))}

    def owner_reference(self) -> Json:
        return self.ref.as_owner(self.uid)

    def owner_references(self) -> list[Json]:
        """None until it is stored."""
        return [self.owner_reference()] if self.uid else []

    def owns(self, metadata: Json) -> bool:
        """An orphan with this record's labels counts, and a deploy makes the record its owner again."""
        if is_orphan(metadata):
            return bool(self.labels().items() <= metadata["labels"].items())
        return bool(self.uid) and owner_in(metadata) == self.uid

    def with_document(self: AnyRecord, document: Json) -> AnyRecord:
        changed = not self.generation or document["spec"] != self.document["spec"]
        return dataclasses.replace(self, document=document, generation=self.generation + changed)

    def is_older_than(self, other: Record) -> bool:
        versions = [one.metadata.get("resourceVersion", "") for one in (self, other)]
        return all(map(str.isdigit, versions)) and int(versions[0]) < int(versions[1])

    def without_log(self: AnyRecord) -> AnyRecord:
        """But for a short one, which may say why there is none."""
        return self if len(self.logs) < 200 else dataclasses.replace(self, logs="")

    def with_state(self: AnyRecord, **changes: Any) -> AnyRecord:
        return dataclasses.replace(self, state=dataclasses.replace(self.state, **changes))

    def with_keeper_options(self: AnyRecord, changes: Json) -> AnyRecord:
        return self.with_state(keeper={**self.state.keeper, **changes}) if changes else self

    def with_settings(self: AnyRecord, **changes: object) -> AnyRecord:
        """An empty value removes a setting."""
        kept = {key: value for key, value in self.state.settings.items() if key not in changes}
        return self.with_state(settings={**kept, **{key: value for key, value in changes.items() if value}})

    def with_status(self: AnyRecord, **changes: object) -> AnyRecord:
        """None removes a field."""
        merged = {**self.status, **changes}
        return dataclasses.replace(self, status={key: value for key, value in merged.items() if value is not None})

    def child_document(self, kind: str, name: str, spec: Json) -> Json:
        metadata = self.document["metadata"]
        labels = {**metadata.get("labels", {}), ORIGIN_NAME_LABEL: self.name, ORIGIN_KIND_LABEL: self.KIND}
        metadata = {**metadata, "name": name, "labels": labels}
        return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def as_object(self) -> Json:
        """Shaped as KubeRay would show it."""
        held = {key: self.metadata[key] for key in ("uid", "creationTimestamp") if key in self.metadata}
        metadata = {**self.document["metadata"], **held, "generation": self.generation}
        return {**self.document, "metadata": metadata, "status": self.status}
