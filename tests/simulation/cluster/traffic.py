"""A steady load on the serve Service. Each second it is spread evenly over the Pods that the Service selects."""

import itertools
from collections import Counter
from typing import NamedTuple

from tests.simulation.cluster.kubelet import is_ready
from tests.simulation.cluster.ray import FAILING, FLAKY, SLUGGISH

REQUESTS_A_SECOND = 20
#: As in Ray, a proxy's counters show only what it has reported.
_REPORT_SECONDS = 10


class Second(NamedTuple):
    time: float
    #: By version, its requests. Those that nothing could answer are under None.
    requests: Counter


class Traffic:
    def __init__(self, scheduler, store, ray, random):
        self.seconds = []
        #: While False, every version answers with 500, as if something that they all need were down.
        self.has_its_database = True
        self._scheduler = scheduler
        self._store = store
        self._ray = ray
        self._random = random
        self._counted, self._reported, self._phases = {}, {}, {}
        self._turn = itertools.count()
        self._is_on = False
        ray.counters = lambda pod: self._reported.get(pod, {})

    def start(self):
        self._is_on = True
        self._scheduler.later(1, self._tick)

    def stop(self):
        self._is_on = False

    def total(self, since=0):
        return sum((one.requests for one in self.seconds if one.time >= since), Counter())

    def endpoints(self):
        service = self._store.get("services", "shop-serve-svc")
        selector = ",".join(map("=".join, service["spec"]["selector"].items())) if service else None
        return [*filter(is_ready, self._store.list("pods", selector))] if selector else []

    def _tick(self):
        if not self._is_on:
            return
        self._scheduler.later(1, self._tick)
        pods, requests = self.endpoints(), Counter()
        # The replicas of the last version that ran answer until the next one does.
        versions = {one.cluster: one.version for one in self._ray.loadings if one.status in ("RUNNING", "")}
        for _ in range(REQUESTS_A_SECOND):
            pod = pods[next(self._turn) % len(pods)] if pods else None
            version = (pod and versions.get(pod.labels["ray.io/cluster"])) or None
            requests[version] += 1
            if version:
                self._count(pod.name, version)
        self.seconds.append(Second(self._scheduler.now, requests))
        for pod, answers in self._counted.items():
            if (len(self.seconds) + self._phases.setdefault(pod, self._random.randrange(10))) % _REPORT_SECONDS == 0:
                self._reported[pod] = dict(answers)

    def _count(self, pod, version):
        is_unlucky = version.startswith(FLAKY) and self._random.random() < 0.05
        key = "shop", 500 if version.startswith(FAILING) or is_unlucky or not self.has_its_database else 200
        count, milliseconds = self._counted.setdefault(pod, {}).get(key, (0, 0))
        self._counted[pod][key] = count + 1, milliseconds + (100 if version.startswith(SLUGGISH) else 10)
