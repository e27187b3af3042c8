"""Turns what has ended unasked into a record's incidents, while the Pods and their logs are still there."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from ...._common.clock import timestamp
from ...._common.errors import RayOpsError
from ...._common.objects import MANAGER, Json, owner_in
from ...._common.terminal import without_colours
from ...._common.words import end_of, start_of
from ...._diagnose.container_log import last_lines, read_log_end
from ...._diagnose.pod_end import End, departure_from_ray
from ...._diagnose.pod_secrets import PodSecrets
from ...._diagnose.work_secrets import add_secrets_of_its_work
from ...._engine.context import Context
from ...._kube.client import Client
from ...._kube.events import record_event
from ...._kube.parallel import in_parallel
from ...._manifest.raycluster.model import ORIGIN_NAME_LABEL
from ...._ray.pods import Pod
from ...._store.encoding import STATE_LABEL
from ...._store.incidents import MOST_INCIDENTS, describe_incident, merged
from ...._store.raycluster import ClusterRecord
from ...._store.record import Record
from ...._store.records import write_record
from ..observe.snapshot import Snapshot
from .memory import MemoryWatch, find_kills, with_kills
from .roll_call import has_newcomers, unasked_ends, with_roster_of

#: When many Pods end at once, so many get a log and an Event.
_MOST_AT_ONCE = 5
#: A node that is lost gives no answer, and the repair waits meanwhile.
_LOG_SECONDS = 3.0
_LOG_LINES, _MESSAGE_CHARACTERS = 20, 500
#: A namespace may have many finished jobs, each with its log.
_UNFINISHED = f"{STATE_LABEL} notin (Succeeded,Failed,Stopped)"
_WITHHELD = "(No log is stored, since a secret that it could show cannot be read.)"


class Witness:
    def __init__(self, context: Context) -> None:
        self.memory = MemoryWatch(context.client)
        self._client = context.client
        self._pods = context.pods
        #: By name. A Pod says why it goes only until it has gone.
        self._last_seen: dict[str, Pod] = {}

    def watch(self, pods: Iterable[Pod]) -> None:
        """For a driver that does not note the cluster's incidents itself."""
        leaving = [pod for pod in self._last_seen.values() if pod.terminating][-MOST_INCIDENTS:]
        self._last_seen = {pod.name: pod for pod in (*leaving, *pods)}

    def has_news(self, snapshot: Snapshot) -> bool:
        """Whether `note` has something to store, if the Pods are as `snapshot` has them."""
        ends = list(self._ends(snapshot))
        self._last_seen = {pod.name: pod for pod in (*(end.pod for end in ends), *snapshot.pods)}
        return not snapshot.record.deleting and bool(ends or self.memory.found or has_newcomers(snapshot))

    def note(self, writer: Client, snapshot: Snapshot, left_ray: Iterable[Pod] = ()) -> ClusterRecord:
        """Under the Lease, before any Pod is deleted. `left_ray` are Pods whose end only Ray has told of."""
        record, kills = snapshot.record, list(self.memory.found)
        departures = (departure_from_ray(pod, snapshot.now) for pod in left_ray)
        new = self._incidents(snapshot, [*self._ends(snapshot), *departures, *kills])
        noted = with_kills(with_roster_of(record, snapshot.pods), snapshot.pods, kills)
        noted = noted.with_state(incidents=merged(record.state.incidents, new))
        record = record if noted == record else write_record(writer, noted)
        del self.memory.found[: len(kills)]
        announce(self._client, record, new)
        return record

    def inquire(self, snapshot: Snapshot, suspects: Mapping[str, float]) -> tuple[list[Json], list[End]]:
        """The incidents that the record does not have yet, and the kills among them. It stores nothing."""
        kills = find_kills(self._client, snapshot, suspects)
        return self._incidents(snapshot, [*self._ends(snapshot), *kills]), kills

    def _ends(self, snapshot: Snapshot) -> Iterable[End]:
        seen, gone = self._last_seen, self._pods(snapshot.record.name).gone.copy()
        # A head may have had the same name before.
        at_their_end = {pod.name: pod for pod in gone if seen.get(pod.name, pod).uid == pod.uid}
        return unasked_ends(snapshot, {**seen, **at_their_end})

    def _incidents(self, snapshot: Snapshot, ends: Sequence[End]) -> list[Json]:
        record = snapshot.record
        known = {incident["id"] for incident in record.state.incidents}
        ends = _most_telling([end for end in ends if _id(end) not in known])
        if not ends:
            return []
        shown = [end for end in ends[:_MOST_AT_ONCE] if end.pod.uid in snapshot.pods.by_uid and end.pod.node]
        logs = {_id(end): log for end, log in zip(shown, in_parallel(self._log, shown)) if log}
        secrets = PodSecrets.of_cluster(self._client, record.spec, (end.pod for end in shown))
        if logs:
            owner = record.spec.labels.get(ORIGIN_NAME_LABEL) if owner_in(record.metadata) else ""
            add_secrets_of_its_work(
                secrets, self._client, record.name, f"{ORIGIN_NAME_LABEL}={owner}" if owner else _UNFINISHED
            )
        return [_incident(record, end, logs.get(_id(end), ""), secrets) for end in ends]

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


def _incident(record: ClusterRecord, end: End, log: str, secrets: PodSecrets) -> Json:
    pod, lines = end.pod, last_lines(secrets.hide_in_text(log), _LOG_LINES)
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
        "message": start_of(secrets.hide_in_text(end.message), _MESSAGE_CHARACTERS),
        "log": _WITHHELD if lines and secrets.unread else "\n".join(lines),
    }
