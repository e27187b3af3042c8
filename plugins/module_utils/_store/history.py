"""A record's revisions. It holds the current one and every entry; each earlier manifest is in a Secret that it owns."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json, is_orphan
from .._kube.client import Client
from .._kube.errors import Conflict
from .._kube.resources import CONFIG_MAP, SECRET, Resource
from .encoding import FORMAT, compact
from .record import AnyRecord, Record

KEPT = 10
_LABEL = "rayops.k8s/revision-of"
#: A revision from before 0.3.0 has no outcome.
_GOOD = ("succeeded", "")
_KEYS = ("entry", "manifest", "settings")
#: Fields where a credential may stand under any name, and so cannot be told from other text.
_FREE_TEXT = re.compile(r"\b(env|env_vars|args|command|annotations|user_config|httpHeaders|volumeAttributes)\b")


class Revision(NamedTuple):
    #: Its revision, time, user, cause and changes.
    entry: Json
    document: Json
    settings: Json
    #: Of the object that holds it; empty for the current one.
    metadata: Json

    @property
    def number(self) -> int:
        return int(self.entry["revision"])


def without_free_text(entry: Json) -> Json:
    """Anyone with `view` reads an entry, long after the values that it quotes have left the manifest."""
    changes = [
        re.sub(r"(?s):\s.*", ": (hidden)", line) if _FREE_TEXT.search(line) else line
        for line in entry.get("changes", ())
    ]
    return {**entry, "changes": changes} if changes else entry


def is_revised(live: Record, target: Record) -> bool:
    return current_revision(target).number != current_revision(live).number


def current_revision(record: Record) -> Revision:
    """A record from before there was history is at its first."""
    first: Json = {
        "revision": 1,
        "time": record.metadata.get("creationTimestamp"),
        "user": None,
        "cause": "",
        "changes": [],
    }
    return Revision(without_free_text(record.state.revision or first), record.document, record.state.settings, {})


def read_history(client: Client, record: Record) -> list[Json]:
    """The entries, oldest first and the current one last. It takes no right to Secrets."""
    return stored_history(record, in_config_maps(client, record))


def stored_history(record: Record, found: Sequence[Revision] = ()) -> list[Json]:
    """`found` are those that a release before 0.3.0 has left in ConfigMaps."""
    entries = [*_entries(record, list(found)), current_revision(record).entry]
    outcomes = [outcome_of(record, entry["revision"]) or "succeeded" for entry in entries]
    # One that was replaced before it worked never will.
    outcomes[:-1] = ["failed" if outcome == "running" else outcome for outcome in outcomes[:-1]]
    return [{**entry, "outcome": outcome} for entry, outcome in zip(entries, outcomes)]


def outcome_of(record: Record, number: int = 0) -> str:
    """Of that revision, or the current one. Empty for one that a release before 0.3.0 stored."""
    return str(record.state.outcomes.get(str(number or _number(record)), ""))


def with_outcome(record: AnyRecord, outcome: str) -> AnyRecord:
    """Of the current revision."""
    kept = {key: value for key, value in record.state.outcomes.items() if _is_kept(record, int(key))}
    return record.with_state(outcomes={**kept, str(_number(record)): outcome})


def with_history(client: Client, live: AnyRecord, target: AnyRecord) -> AnyRecord:
    """With the entries that it has once `shelve` is done."""
    # Also the Secrets, since a run may have been killed after it moved some.
    found = [*in_config_maps(client, live), *_earlier(client, live, SECRET)] if _lacks_entries(live) else []
    current = [current_revision(live).entry] if is_revised(live, target) else []
    entries = [*_entries(live, found), *current]
    good = [entry for entry in entries if outcome_of(target, entry["revision"]) in _GOOD]
    # The last that worked stays, however many fail after it.
    history = tuple(entry for entry in entries if entry in (*good[-1:], *entries[1 - KEPT :]))
    return target.with_state(history=history, revision=without_free_text(target.state.revision))


def in_config_maps(client: Client, record: Record) -> list[Revision]:
    """Earlier releases kept revisions there, and no entries in the record."""
    return _earlier(client, record, CONFIG_MAP) if _lacks_entries(record) else []


def shelve(client: Client, live: Record, target: Record) -> None:
    """Before the record is overwritten. It may be repeated."""
    for old in in_config_maps(client, live):
        _create(client, live, old)
        client.delete(CONFIG_MAP, old.metadata["name"], old.metadata["uid"])
    current = current_revision(live)
    if not is_revised(live, target):
        return
    _create(client, live, current)
    for old in _earlier(client, live, SECRET) if current.number >= KEPT else ():
        if not _is_kept(target, old.number):
            client.delete(SECRET, old.metadata["name"], old.metadata["uid"])


def forget_history(client: Client, record: Record) -> None:
    """For an object that lives on and is a record no more."""
    for resource in (CONFIG_MAP, SECRET) if current_revision(record).number > 1 else ():
        for old in _earlier(client, record, resource):
            client.delete(resource, old.metadata["name"], old.metadata["uid"])


def find_revision(client: Client, record: Record, wanted: str) -> Revision:
    current = current_revision(record)
    found = [*in_config_maps(client, record), *_earlier(client, record, SECRET)] if current.number > 1 else []
    by_entry = {compact(one.entry): one for one in found}
    history = [*(by_entry[key] for key in map(compact, _entries(record, found)) if key in by_entry), current]
    if wanted == "previous" and len(history) > 1:
        return _last_that_worked(record, history[:-1])
    chosen = [one for one in history if str(one.number) == wanted]
    if not chosen:
        kept = ", ".join(str(one.number) for one in history)
        raise RayOpsError(
            f"{record.KIND} {record.name} has no revision {wanted[:20]!r}; it has {kept}, of which the last is "
            "current. Give one of those numbers."
        )
    return chosen[0]


def _last_that_worked(record: Record, earlier: list[Revision]) -> Revision:
    """Failing that, the last that was replaced before anyone saw how it did."""
    for outcomes in (_GOOD, ("running",)):
        if fitting := [one for one in earlier if outcome_of(record, one.number) in outcomes]:
            return fitting[-1]
    raise RayOpsError(
        f"Each earlier revision of {record.KIND} {record.name} has failed. Nothing was changed. Deploy a manifest that "
        f"works, or give one of {', '.join(str(one.number) for one in earlier)} as revision."
    )


def _number(record: Record) -> int:
    return int(record.state.revision.get("revision", 1))


def _is_kept(record: Record, number: int) -> bool:
    return number > _number(record) - KEPT or any(entry["revision"] == number for entry in record.state.history)


def _lacks_entries(record: Record) -> bool:
    last = record.state.history[-1]["revision"] if record.state.history else 0
    return bool(last < current_revision(record).number - 1)


def _entries(record: Record, found: list[Revision]) -> list[Json]:
    """Of the earlier revisions."""
    by_number = {entry["revision"]: entry for entry in (*(one.entry for one in found), *record.state.history)}
    current = current_revision(record).number
    return [by_number[number] for number in sorted(by_number) if number < current and _is_kept(record, number)]


def _create(client: Client, record: Record, revision: Revision) -> None:
    metadata = {
        "name": f"{record.name}-{record.KIND.lower()}-revision-{revision.number}-{record.uid[:5]}",
        "labels": {MANAGED_BY: MANAGER, _LABEL: record.name},
        "ownerReferences": [record.owner_reference()],
    }
    data = {"format": str(FORMAT), **{key: compact(value) for key, value in zip(_KEYS, revision)}}
    with contextlib.suppress(Conflict):
        client.create(SECRET, {"metadata": metadata, "stringData": data})


def _earlier(client: Client, record: Record, resource: Resource) -> list[Revision]:
    found = client.list_all(resource, partial(_decode, record, resource), labelSelector=f"{_LABEL}={record.name}")[0]
    return list(filter(None, found))


def _decode(record: Record, resource: Resource, obj: Json) -> Revision | None:
    """One that has lost its owner counts, as after a restore from a backup."""
    try:
        texts = (base64.b64decode(obj["data"][key]) if resource == SECRET else obj["data"][key] for key in _KEYS)
        entry, document, settings = map(json.loads, texts)
        revision = Revision(without_free_text(entry), document, settings, obj["metadata"])
        is_own = record.owns(revision.metadata) or is_orphan(revision.metadata)
        return revision if is_own and revision.number and document["kind"] == record.KIND else None
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
