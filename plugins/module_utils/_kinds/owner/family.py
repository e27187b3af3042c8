"""A record with those that it owns, whose incidents and hours count as its own."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..._common.objects import Json, owner_in
from ..._ray.pods import Pod
from ..._store.held import Held, read_meter, total, with_former
from ..._store.incidents import merged
from ..._store.raycluster import ClusterRecord
from ..._store.record import AnyRecord, Record


class Family(NamedTuple):
    record: Record
    children: Sequence[Family] = ()

    def named(self, name: str) -> list[Family]:
        return [self] if self.record.name == name else [found for child in self.children for found in child.named(name)]

    def incidents(self) -> tuple[Json, ...]:
        return merged(self.record.state.incidents, *(child.incidents() for child in self.children))

    def held(self, pods: Mapping[str, Sequence[Pod]], now: float) -> Held:
        """`pods` are by the name of their cluster."""
        record, living = self.record, {child.record.uid for child in self.children}
        if isinstance(record, ClusterRecord):
            return read_meter(record.state.meter, pods.get(record.name, ()), now)
        former = (entry["hours"] for entry in record.state.former if entry["uid"] not in living)
        return total([*former, *(child.held(pods, now) for child in self.children)])


def families(records: Iterable[Record]) -> list[Family]:
    """Of the records that none of the others owns."""
    by_uid, by_owner = {record.uid: record for record in records}, dict[str, list[Record]]()
    for record in by_uid.values():
        owner = owner_in(record.metadata)
        by_owner.setdefault(owner if owner in by_uid else "", []).append(record)

    def family(record: Record) -> Family:
        return Family(record, [*map(family, by_owner.get(record.uid, ()))])

    return [*map(family, by_owner.get("", ()))]


def with_legacy(owner: AnyRecord, child: Record, held: Held) -> AnyRecord:
    """For a child that goes."""
    incidents = merged(owner.state.incidents, child.state.incidents)
    return owner.with_state(incidents=incidents, former=with_former(owner.state.former, child.uid, held))
