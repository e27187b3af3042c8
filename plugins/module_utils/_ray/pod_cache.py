"""The Pods that carry one cluster's labels: a list, and a watch that keeps it current."""

from __future__ import annotations

import queue
import secrets
import time
from collections import deque
from collections.abc import Callable

from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import POD
from .._kube.watch import Watch
from .._render.labels import CLUSTER, NODE_TYPE
from .pods import Pod, read_pod

#: A watch that stalls looks like a quiet one, so after this long the Pods are listed again.
_QUIET_SECONDS = 40.0
#: Up to this many Pods, a list costs about as much as asking for only what has changed.
FEW_PODS = 50
MARKER, _MARKER_SECONDS = "rayops.k8s/seen", 3.0

MOST_GONE = 50
RAY_NODES = f"{NODE_TYPE} in (head,worker)"


def pods_by_cluster(client: Client) -> dict[str, list[Pod]]:
    """Of the whole namespace."""
    pods: dict[str, list[Pod]] = {}
    for pod in client.list_all(POD, read_pod, labelSelector=RAY_NODES)[0]:
        pods.setdefault(pod.cluster, []).append(pod)
    return pods


class PodCache:
    def __init__(self, client: Client, cluster: str, on_change: Callable[[], None] = lambda: None) -> None:
        #: By UID. A pass puts the results of its own writes here, so that the next one does not repeat them.
        self.pods: dict[str, Pod] = {}
        #: As they were at their end. One that is evicted while idle may come to that between two passes.
        self.gone: deque[Pod] = deque(maxlen=MOST_GONE)
        self._client = client
        self._selector = f"{CLUSTER}={cluster},{RAY_NODES}"
        self._on_change = on_change
        self._listed_at = ""
        self._heard = 0.0
        self._events: queue.SimpleQueue[tuple[str, Pod] | None] = queue.SimpleQueue()
        self._watch: Watch | None = None

    def refresh(self) -> None:
        pods, self._listed_at = self._client.list_all(POD, read_pod, labelSelector=self._selector)
        self.pods, self._heard = {pod.uid: pod for pod in pods}, time.monotonic()

    def make_current(self, writer: Client) -> None:
        """For a pass that has taken the Lease. Afterwards the Pods are no older than this call."""
        if not (self._watch and len(self.pods) > FEW_PODS and self._has_seen_a_marker(writer)):
            self.refresh()

    def catch_up(self) -> None:
        """Takes in what the watch has seen, and lists again where it may have missed something."""
        events = [self._events.get() for _ in range(self._events.qsize())]
        if None in events or not self._listed_at or time.monotonic() - self._heard > _QUIET_SECONDS:
            self.close()
            self.refresh()
            return
        for kind, pod in filter(None, events):
            self._take_in(kind, pod)

    def _has_seen_a_marker(self, writer: Client) -> bool:
        """A watch tells of changes in order, so once it has told of one that we make now, it has told of all before."""
        head = next((pod for pod in self.pods.values() if pod.is_head and not pod.terminating), None)
        deadline = time.monotonic() + _MARKER_SECONDS
        try:
            marker = {"annotations": {MARKER: secrets.token_hex(8)}}
            marked = head and writer.patch(POD, head.name, {"metadata": {"uid": head.uid, **marker}})
            while marked and (event := self._events.get(timeout=max(deadline - time.monotonic(), 0))):
                self._take_in(*event)
                if event[1].resource_version == marked["metadata"]["resourceVersion"]:
                    return True
        except (ApiError, queue.Empty):
            pass
        self.close()
        return False

    def _take_in(self, kind: str, pod: Pod) -> None:
        known, self._heard = self.pods.get(pod.uid), time.monotonic()
        if kind == "DELETED":
            self.pods.pop(pod.uid, None)
        elif _is_newer(pod.resource_version, known.resource_version if known else self._listed_at):
            self.pods[pod.uid] = pod

    def watch(self) -> None:
        if self._listed_at and not self._watch:
            self._watch = Watch(
                self._client,
                POD,
                self._listed_at,
                lambda kind, pod: self._hear((kind, read_pod(pod))),
                lambda: self._hear(None),
                labelSelector=self._selector,
            )

    def close(self) -> None:
        if self._watch:
            self._watch.stop()
        self._watch, self._listed_at = None, ""

    def _hear(self, event: tuple[str, Pod] | None) -> None:
        is_news = not (event and self._is_only_a_marker(*event))
        if event and event[0] == "DELETED":
            self.gone.append(event[1])
        self._events.put(event)
        if is_news:
            self._on_change()

    def _is_only_a_marker(self, kind: str, pod: Pod) -> bool:
        """Were that news, each pass that acts would cut short the pause that follows it."""
        known = self.pods.get(pod.uid) if kind == "MODIFIED" and pod.is_head else None
        return known is not None and known._replace(resource_version=pod.resource_version) == pod


def _is_newer(version: str, than: str) -> bool:
    """resourceVersions of one kind are ordered integers; were they not, every event would count as new."""
    return not (version.isdigit() and than.isdigit()) or int(version) > int(than)
