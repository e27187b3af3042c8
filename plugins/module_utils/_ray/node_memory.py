"""Spares each batch of a large rollout the list of all of Ray's nodes.

A Pod keeps its node for as long as its Ray container runs, so Ray is asked only about Pods that are new, draining or
not Ready. A node that is remembered and has died is drained in vain, which marks its Pod, and the next pass asks.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from .._kube.parallel import in_parallel
from .nodes import Nodes
from .pod_cache import FEW_PODS
from .pods import Pod, PodIndex

_SECONDS = 60.0
#: A Pod's UID, and when its Ray container started.
_Process = tuple[str, float]


class NodeMemory:
    def __init__(self) -> None:
        self._ids: dict[_Process, str] = {}
        self._listed_at = -math.inf

    def recall(
        self, pods: PodIndex, list_all: Callable[[], Nodes], nodes_at: Callable[[str], list[str] | None]
    ) -> Nodes:
        running = {_process(pod): pod for pod in pods if pod.ray_running and not pod.terminating}
        found = self._with_changes(running, nodes_at) if pods.head and _process(pods.head) in self._ids else None
        if found is not None:
            return Nodes({running[process].name: node for process, node in found.items()})
        nodes = list_all()
        ids = {process: nodes.by_pod[pod.name] for process, pod in running.items() if pod.name in nodes.by_pod}
        # With host networking or a name of its own, a node cannot be found by its Pod's address.
        has_own_addresses = len({pod.ip for pod in running.values()}) == len(running) and all(
            nodes.addresses.get(node) == running[process].ip for process, node in ids.items()
        )
        is_usable = len(running) > FEW_PODS and has_own_addresses and not nodes.nameless
        self._remember(ids if is_usable else {}, running)
        self._listed_at = time.monotonic()
        return nodes

    def _with_changes(
        self, running: dict[_Process, Pod], nodes_at: Callable[[str], list[str] | None]
    ) -> dict[_Process, str] | None:
        """None where only the whole list will do."""
        doubtful = [key for key, pod in running.items() if key not in self._ids or pod.drain or not pod.ready]
        is_asking_dearer = len(doubtful) > max(FEW_PODS, len(running) // 10)
        if is_asking_dearer or time.monotonic() - self._listed_at > _SECONDS:
            return None
        if not all(running[process].ip for process in doubtful):
            return None
        found, known = {key: self._ids[key] for key in running if key in self._ids}, set(self._ids.values())
        for process, answer in zip(doubtful, in_parallel(lambda key: nodes_at(running[key].ip), doubtful)):
            before = found.pop(process, None)
            # An address may pass to another Pod, a new Pod may go by a name, and a container may start Ray twice.
            is_clear = answer in ([before], []) if before else answer and len(answer) == 1 and answer[0] not in known
            if not is_clear:
                return None
            if answer:
                found[process] = answer[0]
        # A node that has left is remembered too, or its Pod would count as new the next time.
        self._remember({**{key: self._ids[key] for key in doubtful if key in self._ids}, **found}, running)
        return found

    def _remember(self, ids: dict[_Process, str], running: dict[_Process, Pod]) -> None:
        self._ids = {process: node for process, node in ids.items() if running[process].ready or process in self._ids}


def _process(pod: Pod) -> _Process:
    return pod.uid, pod.ray_started
