"""Asks a cluster's Ray about kills for memory, of which Kubernetes knows nothing while the container lives on."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping

from ...._common.errors import RayOpsError
from ...._diagnose.pod_end import End
from ...._kube.client import Client
from ...._ray.dashboard import Dashboard
from ...._ray.memory_kills import Deaths, count_kernel_kills, describe_shortage, list_deaths
from ...._ray.pods import Pod
from ...._ray.state import ask_ray
from ...._render.ports import dashboard_port
from ...._store.incidents import OOM_KILLED, OOM_KILLED_BY_RAY
from ..observe.snapshot import Snapshot

#: A little less than the keeper's longest pause.
_EVERY = 55.0
_MOST_NODES_ASKED = 20


class MemoryWatch:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._dashboard: Dashboard | None = None
        self._looked = time.monotonic()
        #: The deaths on each node, when it was last looked into.
        self._settled: dict[str, Deaths] = {}

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._looked > _EVERY

    def look(self, snapshot: Snapshot, suspect: str = "") -> list[End]:
        """Empty where Ray does not answer. `suspect` is a node to ask even if Ray has seen no death there."""
        head, found = snapshot.pods.head, list[End]()
        self._looked = time.monotonic()
        if head and head.ray_ready:
            if not self._dashboard or self._dashboard.head.uid != head.uid:
                self._dashboard = Dashboard(self._client, head, dashboard_port(snapshot.record.spec))
            with contextlib.suppress(RayOpsError):
                for end in self._kills(self._dashboard, snapshot, suspect):
                    found.append(end)
        return found

    def _kills(self, dashboard: Dashboard, snapshot: Snapshot, suspect: str) -> Iterator[End]:
        by_ray, unexplained = (list_deaths(dashboard, by_ray=by_ray) for by_ray in (True, False))
        unexplained |= {suspect: Deaths(1, snapshot.now, "")} if suspect else {}
        fresh = {node: deaths for node, deaths in unexplained.items() if deaths != self._settled.get(node)}
        nodes = ask_ray(dashboard).nodes if by_ray or fresh else None
        if not nodes:
            return
        pods = {nodes.by_pod[pod.name]: pod for pod in snapshot.pods if pod.name in nodes.by_pod}
        for node in by_ray.keys() & pods.keys():
            why = f"Ray killed, since the Pod was {describe_shortage(by_ray[node].detail)}"
            yield from _if_new(snapshot, pods[node], OOM_KILLED_BY_RAY, by_ray[node], why)
        asked = sorted(fresh.keys() & pods.keys(), key=lambda node: -fresh[node].last)[:_MOST_NODES_ASKED]
        for node, kills in count_kernel_kills(dashboard, asked).items() if asked else ():
            deaths = fresh[node]._replace(number=kills)
            yield from _if_new(snapshot, pods[node], OOM_KILLED, deaths, "the kernel killed for memory")
        self._settled = {
            node: one for node, one in unexplained.items() if node in asked or node not in fresh or node not in pods
        }


def with_kills(known: Mapping[str, int], snapshot: Snapshot, ends: list[End]) -> dict[str, int]:
    """For `state.memory_kills`, which forgets the containers that have gone."""
    living = {_container(pod) for pod in snapshot.pods}
    counts = {**known, **{key: int(count) for key, _, count in (end.key.rpartition("/") for end in ends) if key}}
    return {key: count for key, count in counts.items() if key.rpartition("/")[0] in living}


def _if_new(snapshot: Snapshot, pod: Pod, reason: str, deaths: Deaths, why: str) -> Iterator[End]:
    key = f"{_container(pod)}/{reason}"
    new = deaths.number - snapshot.record.state.memory_kills.get(key, 0)
    if new > 0:
        lost = f"{new} processes" if new > 1 else "a process"
        yield End(
            pod, reason, f"lost {lost}, which {why}", deaths.last, f"{key}/{deaths.number}", new, pod.ray_container
        )


def _container(pod: Pod) -> str:
    return f"{pod.uid[:8]}.{pod.ray.restarts if pod.ray else 0}"
