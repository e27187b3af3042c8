"""Asks a cluster's Ray about kills for memory, of which Kubernetes knows nothing while the container lives on."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...._common.errors import RayOpsError
from ...._diagnose.pod_end import End
from ...._kube.client import Client
from ...._ray.dashboard import Dashboard
from ...._ray.memory_kills import Deaths, count_kernel_kills, describe_shortage, list_deaths
from ...._ray.pods import Pod
from ...._ray.state import ask_ray
from ...._render.ports import dashboard_port
from ...._store.incidents import OOM_KILLED, OOM_KILLED_BY_RAY
from ...._store.raycluster import ClusterRecord
from ..observe.snapshot import Snapshot

#: A little less than the keeper's longest pause.
_EVERY = 55.0
_MOST_NODES_ASKED, _MOST_TRIES = 20, 3


class _Lead(NamedTuple):
    node: str
    #: What it is an incident for, if it turns out to be one.
    reason: str
    deaths: Deaths


class MemoryWatch:
    """For a driver that stays. It follows leads in a thread, since a node that is short of memory is slow to answer."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._dashboard: Dashboard | None = None
        self._looked = time.monotonic()
        self._thread: threading.Thread | None = None
        self._tries: Counter[_Lead] = Counter()
        #: What it has found, until its driver has noted that.
        self.found: list[End] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def look(self, snapshot: Snapshot) -> None:
        head = snapshot.pods.head
        if self.is_busy or time.monotonic() - self._looked < _EVERY or not (head and head.ray_ready):
            return
        if not self._dashboard or self._dashboard.head.uid != head.uid:
            self._dashboard = Dashboard(self._client, head, dashboard_port(snapshot.record.spec))
        self._looked = time.monotonic()
        with contextlib.suppress(RayOpsError):
            self._tries = Counter({lead: self._tries[lead] for lead in _leads(self._dashboard)})
            if leads := _latest(lead for lead, tries in self._tries.items() if tries < _MOST_TRIES):
                self._tries.update(leads)
                self._thread = threading.Thread(
                    target=self._follow, args=(self._dashboard, snapshot, leads), daemon=True
                )
                self._thread.start()

    def _follow(self, dashboard: Dashboard, snapshot: Snapshot, leads: list[_Lead]) -> None:
        with contextlib.suppress(RayOpsError):
            for lead, end in _follow(dashboard, snapshot, leads):
                self._tries[lead] = _MOST_TRIES
                self.found += [end] if end else []


def find_kills(client: Client, snapshot: Snapshot, suspects: Mapping[str, float]) -> list[End]:
    """At once. `suspects` are nodes to ask even if Ray has seen no death there, each with the time of the trouble."""
    head, found = snapshot.pods.head, list[End]()
    if head and head.ray_ready:
        dashboard = Dashboard(client, head, dashboard_port(snapshot.record.spec))
        with contextlib.suppress(RayOpsError):
            hunches = [_Lead(node, OOM_KILLED, Deaths(1, time, "")) for node, time in suspects.items()]
            leads = {(lead.node, lead.reason): lead for lead in (*_leads(dashboard), *hunches)}
            for _, end in _follow(dashboard, snapshot, _latest(leads.values())):
                found += [end] if end else []
    return found


def with_kills(record: ClusterRecord, pods: Iterable[Pod], ends: Iterable[End]) -> ClusterRecord:
    """It forgets those in containers that have gone."""
    living = {_key(pod, reason) for pod in pods for reason in (OOM_KILLED, OOM_KILLED_BY_RAY)}
    counts = {**record.state.memory_kills, **{_key(end.pod, end.reason): end.kills for end in ends if end.kills}}
    return record.with_state(memory_kills={key: count for key, count in counts.items() if key in living})


def _leads(dashboard: Dashboard) -> list[_Lead]:
    return [
        _Lead(node, reason, deaths)
        for reason in (OOM_KILLED_BY_RAY, OOM_KILLED)
        for node, deaths in list_deaths(dashboard, by_ray=reason == OOM_KILLED_BY_RAY).items()
    ]


def _latest(leads: Iterable[_Lead]) -> list[_Lead]:
    return sorted(leads, key=lambda lead: -lead.deaths.last)[:_MOST_NODES_ASKED]


def _follow(dashboard: Dashboard, snapshot: Snapshot, leads: list[_Lead]) -> Iterator[tuple[_Lead, End | None]]:
    """Each lead that is settled, with the kills that the record lacks."""
    nodes = ask_ray(dashboard).nodes if leads else None
    if not nodes:
        return
    pods = {nodes.by_pod[pod.name]: pod for pod in snapshot.pods if pod.name in nodes.by_pod}
    to_count = {}
    for lead in leads:
        if lead.node not in pods:
            yield lead, None
        elif lead.reason == OOM_KILLED_BY_RAY:
            why = f"Ray killed, since the Pod was {describe_shortage(lead.deaths.detail)}"
            yield lead, _if_new(snapshot.record, pods[lead.node], lead, lead.deaths.number, why)
        else:
            to_count[lead.node] = lead
    for node, kills in count_kernel_kills(dashboard, to_count).items() if to_count else ():
        yield (
            to_count[node],
            _if_new(snapshot.record, pods[node], to_count[node], kills, "the kernel killed for memory"),
        )


def _if_new(record: ClusterRecord, pod: Pod, lead: _Lead, kills: int, why: str) -> End | None:
    key = _key(pod, lead.reason)
    new = kills - record.state.memory_kills.get(key, 0)
    if new <= 0:
        return None
    message = f"lost {f'{new} processes' if new > 1 else 'a process'}, which {why}"
    return End(pod, lead.reason, message, lead.deaths.last, f"{key}/{kills}", new, pod.ray_container, kills=kills)


def _key(pod: Pod, reason: str) -> str:
    return f"{pod.uid[:8]}.{pod.ray.restarts if pod.ray else 0}/{reason}"
