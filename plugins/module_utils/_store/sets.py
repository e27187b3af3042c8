"""A set: the objects that were applied under one name, so that a later run can tell which have left it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json, Ref
from .._kube.client import Client
from .._kube.resources import CONFIG_MAP
from .encoding import FORMAT, compact, kept_metadata

SET_LABEL = "rayops.k8s/set"


class Member(NamedTuple):
    #: Of the object or its record, once that has been seen. Another object of that name is not the set's.
    uid: str = ""
    #: For a job that deletes itself, a digest of what was started.
    started: str = ""


class StoredSet(NamedTuple):
    name: str
    members: Mapping[Ref, Member]
    #: Of its ConfigMap; empty until it is stored.
    metadata: Json

    @property
    def ref(self) -> Ref:
        return Ref("v1", "ConfigMap", f"{self.name}-rayset")


def read_sets(client: Client) -> dict[str, StoredSet]:
    return {one.name: one for one in client.list_all(CONFIG_MAP, _decode, labelSelector=SET_LABEL)[0]}


def write_set(client: Client, stored: StoredSet) -> StoredSet:
    """Raises Conflict if another run has written it since it was read."""
    labels = {**stored.metadata.get("labels", {}), SET_LABEL: stored.name, MANAGED_BY: MANAGER}
    members = [[*ref, *member] for ref, member in sorted(stored.members.items())]
    body = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {**stored.metadata, "name": stored.ref.name, "labels": labels},
        "data": {"format": str(FORMAT), "members": compact(members)},
    }
    return _decode((client.update if stored.metadata else client.create)(CONFIG_MAP, body))


def _decode(config_map: Json) -> StoredSet:
    metadata, data = kept_metadata(config_map), config_map.get("data", {})
    try:
        if data["format"] != str(FORMAT):
            raise RayOpsError(f"ConfigMap {metadata['name']} is a set from a newer release. Upgrade {MANAGER}.")
        members = {Ref(*entry[:3]): Member(*entry[3:]) for entry in json.loads(data["members"])}
    except (LookupError, TypeError, ValueError) as error:
        raise RayOpsError(
            f"ConfigMap {metadata['name']} is a set of {MANAGER}, but it is damaged. Delete it, which deletes nothing "
            "else, and apply again."
        ) from error
    return StoredSet(metadata["labels"][SET_LABEL], members, metadata)
