"""A record's revisions. The current one is in the record, and each earlier one in a ConfigMap that it owns."""

from __future__ import annotations

import contextlib
import json
from typing import NamedTuple

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json
from .._kube.client import Client
from .._kube.errors import Conflict
from .._kube.resources import CONFIG_MAP
from .encoding import FORMAT, compact
from .record import Record

KEPT = 10
_LABEL = "rayops.k8s/revision-of"


class Revision(NamedTuple):
    #: Its revision, time, user, cause and changes.
    entry: Json
    document: Json
    settings: Json
    #: Of the ConfigMap that holds it; empty for the current one.
    metadata: Json

    @property
    def number(self) -> int:
        return int(self.entry["revision"])


def current_revision(record: Record) -> Revision:
    """A record from before there was history is at its first."""
    first: Json = {
        "revision": 1,
        "time": record.metadata.get("creationTimestamp"),
        "user": None,
        "cause": "",
        "changes": [],
    }
    return Revision(record.state.revision or first, record.document, record.state.settings, {})


def read_history(client: Client, record: Record) -> list[Revision]:
    """Oldest first, and the current one last."""
    current = current_revision(record)
    earlier = _earlier(client, record) if current.number > 1 else []
    return [*(one for one in earlier if one.number < current.number), current]


def shelve(client: Client, record: Record) -> None:
    """Before the record is overwritten. It may be repeated."""
    current = current_revision(record)
    data = {"entry": current.entry, "manifest": current.document, "settings": current.settings}
    metadata = {
        "name": f"{record.name}-{record.KIND.lower()}-revision-{current.number}-{record.uid[:5]}",
        "labels": {MANAGED_BY: MANAGER, _LABEL: record.name},
        "ownerReferences": [record.owner_reference()],
    }
    stored = {"format": str(FORMAT), **{key: compact(value) for key, value in data.items()}}
    with contextlib.suppress(Conflict):
        client.create(CONFIG_MAP, {"metadata": metadata, "data": stored})
    for old in _earlier(client, record) if current.number >= KEPT else ():
        if old.number <= current.number + 1 - KEPT:
            client.delete(CONFIG_MAP, old.metadata["name"], old.metadata["uid"])


def find_revision(client: Client, record: Record, wanted: str) -> Revision:
    history = read_history(client, record)
    found = history[-2:-1] if wanted == "previous" else [one for one in history if str(one.number) == wanted]
    if not found:
        kept = ", ".join(str(one.number) for one in history)
        raise RayOpsError(
            f"{record.KIND} {record.name} has no revision {wanted[:20]!r}; it has {kept}, of which the last is "
            "current. Give one of those numbers."
        )
    return found[0]


def _earlier(client: Client, record: Record) -> list[Revision]:
    def decode(config_map: Json) -> Revision | None:
        try:
            entry, document, settings = (
                json.loads(config_map["data"][key]) for key in ("entry", "manifest", "settings")
            )
            revision = Revision(entry, document, settings, config_map["metadata"])
            is_own = revision.number and document["kind"] == record.KIND and record.owns(revision.metadata)
        except (KeyError, TypeError, ValueError):
            return None
        return revision if is_own else None

    found = client.list_all(CONFIG_MAP, decode, labelSelector=f"{_LABEL}={record.name}")[0]
    return sorted(filter(None, found), key=lambda one: one.number)
