"""The record of a RayJob or a RayService, and the clusters that it makes."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

from .._common.objects import MANAGED_BY, MANAGER, Json
from .._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL


def holder_name(kind: str, name: str) -> str:
    return f"{name}-{kind.lower()}"


@dataclass(frozen=True)
class Workload:
    #: The normalised RayJob or RayService.
    document: Json
    generation: int = 0
    status: Json = field(default_factory=dict)
    #: Progress that the status has no field for.
    state: Json = field(default_factory=dict)
    #: The end of a finished job's log.
    logs: str = ""
    #: Of the ConfigMap that holds it; empty until it is stored.
    metadata: Json = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return str(self.document["kind"])

    @property
    def name(self) -> str:
        return str(self.document["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.metadata.get("uid", ""))

    @property
    def spec(self) -> Json:
        spec: Json = self.document["spec"]
        return spec

    def with_document(self, document: Json) -> Workload:
        changed = not self.generation or document["spec"] != self.spec
        return dataclasses.replace(self, document=document, generation=self.generation + changed)

    def with_status(self, **changes: object) -> Workload:
        """None removes a field."""
        return dataclasses.replace(self, status=_merged(self.status, changes))

    def with_state(self, **changes: object) -> Workload:
        return dataclasses.replace(self, state=_merged(self.state, changes))

    def owner_reference(self) -> Json:
        name = holder_name(self.kind, self.name)
        return {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": self.uid, "controller": True}

    def origin_labels(self) -> dict[str, str]:
        return {ORIGIN_NAME_LABEL: self.name, ORIGIN_KIND_LABEL: self.kind}

    def object_labels(self) -> dict[str, str]:
        return {**self.origin_labels(), MANAGED_BY: MANAGER}

    def cluster_document(self, name: str, spec: Json) -> Json:
        metadata = self.document["metadata"]
        labels = {**metadata.get("labels", {}), **self.origin_labels()}
        return {
            "apiVersion": "ray.io/v1",
            "kind": "RayCluster",
            "metadata": {**metadata, "name": name, "labels": labels},
            "spec": spec,
        }

    def as_object(self) -> Json:
        held = {key: self.metadata[key] for key in ("uid", "creationTimestamp") if key in self.metadata}
        metadata = {**self.document["metadata"], **held, "generation": self.generation}
        return {**self.document, "metadata": metadata, "status": self.status}


def _merged(old: Json, changes: dict[str, object]) -> Json:
    return {key: value for key, value in {**old, **changes}.items() if value is not None}
