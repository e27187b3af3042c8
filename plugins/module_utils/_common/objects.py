"""What is true of any Kubernetes object."""

from __future__ import annotations

from typing import Any, NamedTuple

Json = dict[str, Any]

MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "rayops.k8s"


class Ref(NamedTuple):
    api_version: str
    kind: str
    name: str

    @classmethod
    def of(cls, obj: Json) -> Ref:
        return cls(obj["apiVersion"], obj["kind"], obj["metadata"]["name"])

    def as_owner(self, uid: str) -> Json:
        # Without blockOwnerDeletion, which needs a right on finalizers that OpenShift enforces and `edit` lacks.
        return {"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": uid, "controller": True}


def owner_uid(obj: Json) -> str:
    return owner_in(obj["metadata"])


def owner_in(metadata: Json) -> str:
    owners = metadata.get("ownerReferences") or ()
    return next((owner["uid"] for owner in owners if owner.get("controller")), owners[0]["uid"] if owners else "")


def is_orphan(metadata: Json) -> bool:
    """Made by the collection, and without an owner, as after a restore from a backup."""
    return not metadata.get("ownerReferences") and (metadata.get("labels") or {}).get(MANAGED_BY) == MANAGER
