"""Turns what has ended unasked into a record's incidents, while the Pods and their logs are still there."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from ...._common.clock import timestamp
from ...._common.errors import RayOpsError
from ...._common.objects import MANAGER, Json
from ...._common.terminal import without_colours
from ...._common.words import end_of, start_of
from ...._diagnose.container_log import last_lines, read_log_end
from ...._diagnose.pod_end import End
from ...._diagnose.pod_secrets import PodSecrets
from ...._kube.client import Client
from ...._kube.events import record_event
from ...._kube.parallel import in_parallel
from ...._ray.pods import Pod
from ...._store.incidents import MOST_INCIDENTS, describe_incident, merged
from ...._store.raycluster import ClusterRecord
from ...._store.record import Record
from ...._store.records import write_record
from ..observe.snapshot import Snapshot
from .memory import MemoryWatch, with_kills
from .roll_call import has_newcomers, unasked_ends, with_roster_of

#: When many Pods end at once, so many get a log and an Event.
_MOST_AT_ONCE = 5
#: A node that is lost gives no answer, and the repair waits meanwhile.
_LOG_SECONDS = 3.0
_LOG_LINES, _MESSAGE_CHARACTERS = 20, 500
_WITHHELD = "(No log is stored, since a secret that it could show cannot be read.)"


class Witness:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._memory = MemoryWatch(client)
        #: By name. A Pod says why it goes only until it has gone.
        self._last_seen: dict[str, Pod] = {}
        self._kills: list[End] = []

    def watch(self, pods: Iterable[Pod]) -> None:
        """For a driver that does not note the cluster's incidents itself."""
        leaving = [pod for pod in self._last_seen.values() if pod.terminating][-MOST_INCIDENTS:]
        self._last_seen = {pod.name: pod for pod in (*leaving, *pods)}

    def has_news(self, snapshot: Snapshot) -> bool:
        """Whether `note` has something to store, if the Pods are as `snapshot` has them."""
        ends = self._ends(snapshot)
        self._last_seen = {pod.name: pod for pod in (*(end.pod for end in ends), *snapshot.pods)}
        return not snapshot.record.deleting and bool(ends or has_newcomers(snapshot))

    def look_for_kills(self, snapshot: Snapshot) -> bool:
        """About once a minute. Whether there are some to note."""
        if self._memory.is_due and not self._kills:
            self._kills = self._memory.look(snapshot)
        return bool(self._kills)

    def inquire(self, snapshot: Snapshot, suspect: str) -> list[Json]:
        """The incidents that the record does not have yet. `suspect` is a node that may have run out of memory."""
        kills = MemoryWatch(self._client).look(snapshot, suspect)
        return self._incidents(snapshot, [*self._ends(snapshot), *kills])

    def note(self, writer: Client, snapshot: Snapshot) -> ClusterRecord:
        """Under the Lease, before any Pod is deleted."""
        record, ends = snapshot.record, self._ends(snapshot)
        new = self._incidents(snapshot, ends)
        noted = with_roster_of(record, snapshot.pods).with_state(
            incidents=merged(record.state.incidents, new),
            memory_kills=with_kills(record.state.memory_kills, snapshot, ends),
        )
        record = record if noted == record else write_record(writer, noted)
        self._kills = []
        announce(self._client, record, new)
        return record

    def _ends(self, snapshot: Snapshot) -> list[End]:
        return [*unasked_ends(snapshot, self._last_seen), *self._kills]

    def _incidents(self, snapshot: Snapshot, ends: Sequence[End]) -> list[Json]:
        record = snapshot.record
        known = {incident["id"] for incident in record.state.incidents}
        ends = _most_telling([end for end in ends if _id(end) not in known])
        if not ends:
            return []
        shown = [end.pod for end in ends[:_MOST_AT_ONCE] if end.pod.uid in snapshot.pods.by_uid and end.pod.node]
        logs = in_parallel(lambda end: self._log(end) if end.pod in shown else "", ends[:_MOST_AT_ONCE])
        secrets = PodSecrets.of_cluster(self._client, record.spec, shown)
        hidden = (_WITHHELD if log and secrets.unread else secrets.hide_in_text(log) for log in logs)
        logs = ["\n".join(last_lines(log, _LOG_LINES)) for log in hidden] + [""] * len(ends)
        return [_incident(record, end, secrets.hide_in_text(end.message), log) for end, log in zip(ends, logs)]

    def _log(self, end: End) -> str:
        with contextlib.suppress(RayOpsError):
            where, lines = (self._client, end.pod.name, end.container), 3 * _LOG_LINES
            return without_colours(read_log_end(*where, previous=end.has_restarted, lines=lines, seconds=_LOG_SECONDS))
        return ""


def announce(client: Client, record: Record, incidents: Sequence[Json]) -> None:
    for incident in incidents[:_MOST_AT_ONCE]:
        log = f" End of its log:\n{end_of(incident['log'], 350)}" if incident["log"] else ""
        message = f"{describe_incident(incident)}.{log}"
        record_event(client, record.owner_reference(), MANAGER, "Warning", incident["reason"], message)


def _most_telling(ends: list[End]) -> list[End]:
    """The head's first, and one of each kind before a second of any."""
    by_kind: dict[tuple[bool, str, str], list[End]] = {}
    for end in ends:
        by_kind.setdefault((not end.pod.is_head, end.pod.group, end.reason), []).append(end)
    ranked = ((rank, kind) for kind, alike in by_kind.items() for rank in range(len(alike)))
    return [by_kind[kind][rank] for rank, kind in sorted(ranked)[:MOST_INCIDENTS]]


def _id(end: End) -> str:
    return f"{end.pod.name}/{end.key}"


def _incident(record: ClusterRecord, end: End, message: str, log: str) -> Json:
    pod = end.pod
    return {
        "id": _id(end),
        "time": timestamp(end.time),
        "cluster": record.name,
        "pod": pod.name,
        "node_type": "head" if pod.is_head else "worker",
        "group": pod.group,
        "node": pod.node,
        "container": end.container,
        "reason": end.reason,
        "exit_code": end.exit_code,
        "count": end.times,
        "message": start_of(message, _MESSAGE_CHARACTERS),
        "log": log,
    }
