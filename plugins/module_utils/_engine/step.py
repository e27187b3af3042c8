"""A Step describes itself and applies itself. These are the ones that every kind uses.

A pass applies a plan's steps in order, and ends at the first that has to wait. A preview describes them all.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import MANAGER, Json, Ref
from .._store.record import Record
from .actions import ActionLog
from .context import Wait
from .kind import Kind
from .objects.fields import with_fields
from .objects.live import read_objects, try_object, write_objects
from .objects.plan import ObjectChange, plan_objects, with_owners, with_owners_mended
from .proposal import lacks_namespace


@dataclass
class Preview:
    """What the steps before have said of themselves."""

    #: The other documents that the edit creates first.
    coming: frozenset[Ref] = frozenset()
    #: The objects that the steps ask for, but for their clusters' own.
    generated: set[Ref] = field(default_factory=set)
    #: The objects as they leave them; None for those that they delete.
    objects: dict[Ref, Json | None] = field(default_factory=dict)
    #: By what a step creates, such as a cluster, what its removal by a later step takes.
    removals: dict[str, ActionLog] = field(default_factory=dict)
    frees_quota: bool = False


class Step:
    def describe(self, kind: Any, preview: Preview) -> None:
        """Makes every check, with dry runs, and logs what it will do. It writes nothing."""

    def apply(self, kind: Any) -> Wait | None:
        return None


@dataclass(frozen=True)
class Store(Step):
    record: Record

    def apply(self, kind: Kind[Any]) -> None:
        kind.store(self.record)


@dataclass(frozen=True)
class Await(Step):
    """Ends the pass. With no seconds the next one follows at once, to observe what this one did."""

    seconds: float = 0.0
    line: str = ""

    def apply(self, kind: Kind[Any]) -> Wait:
        return Wait(self.seconds, self.line)


@dataclass(frozen=True)
class Later(Step):
    """Tells the keeper when to look again. A task does not stay for it."""

    seconds: float

    def apply(self, kind: Kind[Any]) -> None:
        kind.later = max(self.seconds, 0.0)


@dataclass(frozen=True)
class Fail(Step):
    error: RayOpsError

    def describe(self, kind: Kind[Any], preview: Preview) -> None:
        raise self.error

    def apply(self, kind: Kind[Any]) -> None:
        raise self.error


@dataclass(frozen=True)
class Note(Step):
    text: str

    def describe(self, kind: Kind[Any], preview: Preview) -> None:
        self.apply(kind)

    def apply(self, kind: Kind[Any]) -> None:
        kind.context.notes.append(self.text)


@dataclass(frozen=True)
class SyncObjects(Step):
    desired: Sequence[Json]
    #: Objects that the record may own. Those that are not desired are deleted.
    earlier: Sequence[Ref] = ()

    def describe(self, kind: Kind[Any], preview: Preview) -> None:
        preview.generated.update(map(Ref.of, self.desired))
        for change in self.changes(kind, preview.objects):
            earlier = preview.objects.get(change.ref) or {}
            is_there = change.ref not in preview.objects or earlier.get("metadata", {}).get("uid")
            if is_there and not lacks_namespace(kind.client, preview.coming):
                try_object(kind.client, change, preview.coming)
            preview.objects[change.ref] = _as_left(change, self.desired)
            kind.context.log.add_object(change)

    def apply(self, kind: Kind[Any]) -> None:
        if changes := self.changes(kind):
            write_objects(kind.lock(), changes, kind.context.log)

    def changes(
        self, kind: Kind[Any], previewed: Mapping[Ref, Json | None] = MappingProxyType({})
    ) -> list[ObjectChange]:
        record, wanted = kind.record, list(map(Ref.of, self.desired))
        refs = dict.fromkeys([*wanted, *self.earlier])
        live = read_objects(kind.client, [ref for ref in refs if ref not in previewed])
        ours = {ref: obj for ref, obj in live.items() if record.owns(obj["metadata"])}
        for ref in wanted:
            if ref in live and ref not in ours:
                raise RayOpsError(
                    f"{record.KIND} {record.name} clashes with {ref.kind} {ref.name}, which it does not own. {MANAGER} "
                    "changes only what it made: remove that, or choose another name."
                )
        coming = {ref: obj for ref in refs if (obj := previewed.get(ref))}
        owners, changes = record.owner_references(), plan_objects(self.desired, {**coming, **ours})
        return [
            change if change.verb in ("update", "delete") else change._replace(body=with_owners(change.body, owners))
            for change in with_owners_mended(changes, ours, dict.fromkeys(ours.keys() & set(wanted), True), owners)
        ]


def _as_left(change: ObjectChange, desired: Sequence[Json]) -> Json | None:
    """One that does not exist yet has an empty UID."""
    if change.verb == "delete":
        return None
    body = with_fields(next(obj for obj in desired if Ref.of(obj) == change.ref))
    kept = change.live["metadata"] if change.live and change.verb == "update" else change.body["metadata"]
    return {**body, "metadata": {"uid": "", "resourceVersion": "", **kept, **body["metadata"]}}


def services(names: Iterable[str]) -> list[Ref]:
    return [Ref("v1", "Service", name) for name in names]
