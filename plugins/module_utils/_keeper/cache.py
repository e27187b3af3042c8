"""The namespace's Ray Pods, trimmed, by UID and by cluster."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable

from .._ray.pod_cache import MOST_GONE
from .._ray.pods import Pod


class RayPods:
    def __init__(self) -> None:
        #: The last to have gone, as they were at their end.
        self.gone: deque[Pod] = deque(maxlen=MOST_GONE)
        self._by_uid: dict[str, Pod] = {}
        self._by_cluster: dict[str, dict[str, Pod]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._by_uid)

    def get(self, uid: str) -> Pod | None:
        return self._by_uid.get(uid)

    def of_cluster(self, name: str) -> dict[str, Pod]:
        with self._lock:
            return dict(self._by_cluster.get(name, {}))

    def replace(self, pods: Iterable[Pod]) -> None:
        with self._lock:
            self._by_uid, self._by_cluster = {}, {}
            for pod in pods:
                self._add(pod)

    def update(self, pod: Pod, *, deleted: bool) -> None:
        with self._lock:
            old = self._by_uid.pop(pod.uid, None)
            if old:
                del self._by_cluster[old.cluster][old.uid]
                if not self._by_cluster[old.cluster]:
                    del self._by_cluster[old.cluster]
            if deleted:
                self.gone.append(pod)
            else:
                self._add(pod)

    def _add(self, pod: Pod) -> None:
        self._by_uid[pod.uid] = pod
        self._by_cluster.setdefault(pod.cluster, {})[pod.uid] = pod
