"""Compares a cluster's Pods with its record's roster, to find what has ended unasked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ...._diagnose.pod_end import End, container_end, count_ends, is_taken_away, pod_end
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.pods import Pod
from ...._render.names import pod_prefix
from ...._store.incidents import OOM_KILLED
from ...._store.raycluster import ClusterRecord
from ...._store.roster import ENDED, Entry, read_roster, stored_roster
from ..observe.snapshot import Snapshot


def unasked_ends(snapshot: Snapshot, last_seen: Mapping[str, Pod]) -> Iterator[End]:
    """Those that the record does not know of. `last_seen` has, by name, Pods that may have gone since."""
    record, now = snapshot.record, snapshot.now
    roster, present = read_roster(record.state.roster), {pod.name for pod in snapshot.pods}
    for pod in snapshot.pods:
        known = roster.get(pod.name, Entry(ENDED if pod.terminating else 0)).ends
        if known == ENDED:
            continue
        if is_taken_away(pod):
            yield pod_end(pod, now)
        elif (end := container_end(pod, known, now)) and not _is_asked(record.spec, end):
            yield end
    for name, (ends, node) in roster.items():
        if name not in present and ends != ENDED:
            yield pod_end(last_seen.get(name) or _from_its_name(record.spec, name, node), now)


def has_newcomers(snapshot: Snapshot) -> bool:
    roster = read_roster(snapshot.record.state.roster)
    return any(pod.name not in roster and not pod.terminating for pod in snapshot.pods)


def with_roster_of(record: ClusterRecord, pods: Iterable[Pod]) -> ClusterRecord:
    """Once their ends are noted. Only under the Lease: a watch that lags may show a Pod that has been dismissed."""
    return _with_roster(record, {pod.name: _entry(pod) for pod in pods if not pod.terminating})


def with_newcomers(record: ClusterRecord, pods: Iterable[Pod]) -> ClusterRecord:
    """Likewise, for a pass that has made them."""
    new = {pod.name: _entry(pod) for pod in pods if not pod.terminating}
    return _with_roster(record, {**new, **read_roster(record.state.roster)})


def with_nodes(record: ClusterRecord, pods: Iterable[Pod]) -> ClusterRecord:
    nodes = {pod.name: pod.node for pod in pods}
    roster = read_roster(record.state.roster).items()
    return _with_roster(record, {name: Entry(ends, nodes.get(name) or node) for name, (ends, node) in roster})


def dismissing(record: ClusterRecord, pods: Iterable[Pod]) -> ClusterRecord:
    """To be stored before they are deleted."""
    going = {pod.name for pod in pods}
    return _with_roster(
        record, {name: one for name, one in read_roster(record.state.roster).items() if name not in going}
    )


def with_roster_since(earlier: ClusterRecord, record: ClusterRecord) -> ClusterRecord:
    """For Pods that were listed between two reads of the record, with no Lease: only those that both expect."""
    expected = read_roster(earlier.state.roster)
    return _with_roster(
        record, {name: one for name, one in read_roster(record.state.roster).items() if name in expected}
    )


def _with_roster(record: ClusterRecord, roster: Mapping[str, Entry]) -> ClusterRecord:
    stored = stored_roster(roster)
    return record if stored == record.state.roster else record.with_state(roster=stored)


def _entry(pod: Pod) -> Entry:
    return Entry(ENDED if pod.dead else count_ends(pod), pod.node)


def _is_asked(spec: ClusterSpec, end: End) -> bool:
    """A raylet exits once it is drained, by us or by Ray's autoscaler."""
    pod = end.pod
    if pod.is_head or end.reason == OOM_KILLED or end.container != pod.ray_container:
        return False
    is_named = any(pod.name in group.workers_to_delete for group in spec.groups)
    return bool(pod.drain) or is_named or (spec.autoscaling and not end.exit_code)


def _from_its_name(spec: ClusterSpec, name: str, node: str) -> Pod:
    prefix = name.rpartition("-")[0] + "-"
    group = next((group for group in (spec.head, *spec.groups) if pod_prefix(spec, group) == prefix), None)
    return Pod(name, "", is_head=bool(group and group.is_head), group=group.name if group else "", node=node)
