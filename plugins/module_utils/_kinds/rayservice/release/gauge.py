"""Reads the proxies' counters, and works out each version's answers since a trial's marks."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._kube.parallel import in_parallel
from ...._ray.dashboard import Dashboard
from ...._ray.pods import Pod
from ...._ray.serve_metrics import Tally, read_tallies, report_seconds, total
from ...._render.ports import listening_port
from ...._store.rayservice import ServiceRecord
from ...._store.trial import Trial
from ..observe import ServiceObserver
from ..status import ClusterView
from .analysis import Tallies, complaint, since
from .split import proxies_of, split_label

#: Of each cluster. A Service spreads connections evenly, so these stand for the others.
_MOST_PROXIES = 8
_FRESH_SECONDS = 1.5


class Reading(NamedTuple):
    """Of one cluster."""

    #: By Pod, since its proxy started.
    counters: Mapping[Pod, Tallies]
    #: The same, when this driver first read them.
    firsts: Mapping[Pod, Tallies] = MappingProxyType({})
    #: The requests in the last report of all its proxies; None until each has had the time for one.
    pace: float | None = 0

    @property
    def lifetime(self) -> Tallies:
        return _summed(self.counters.values())

    def marks(self) -> Json:
        return {pod.name: tallies for pod, tallies in self.counters.items()}

    def since_marks(self, trial: Trial) -> Tallies:
        return _summed(since(self._mark(pod, trial), tallies) for pod, tallies in self.counters.items())

    def _mark(self, pod: Pod, trial: Trial) -> Tallies:
        if pod.name in trial.marks:
            return stored_tallies(trial.marks[pod.name])
        return {} if pod.created > trial.began else self.firsts[pod]


class Comparison(NamedTuple):
    old: Reading
    new: Reading
    trial: Trial

    @property
    def of_old(self) -> Tallies:
        return self.old.since_marks(self.trial)

    @property
    def of_new(self) -> Tallies:
        return self.new.since_marks(self.trial)

    def complaint(self, service: ServiceRecord, *, with_latency: bool = False) -> str:
        spells = [stored_tallies(self.trial.baseline or {}), self.of_old]
        return complaint(self.of_new, spells, service.release.analysis, with_latency=with_latency)

    def measured(self) -> float | None:
        """The new version's share of the requests, in percent."""
        old, new = self.old.pace, self.new.pace
        return round(100 * new / (old + new), 1) if old is not None and new is not None and old + new else None


class _Report(NamedTuple):
    """The last change of a proxy's counters."""

    seen: float
    total: int
    requests: int = 0


class Gauge:
    def __init__(self, observer: ServiceObserver) -> None:
        #: Why a proxy could not be read, the last time that one could not.
        self.silence = "no proxy is Ready"
        self._observer = observer
        self._ports: dict[str, Dashboard] = {}
        self._readings: dict[str, tuple[float, Reading]] = {}
        self._firsts: dict[str, Tallies] = {}
        self._reports: dict[str, _Report] = {}
        self._first_read: dict[str, float] = {}

    def compare(self, service: ServiceRecord, trial: Trial, views: Mapping[str, ClusterView]) -> Comparison:
        """In place, the old version has no answers after its baseline."""
        old = self.read(service, views.get(service.state.active)) if trial.ladder else Reading({})
        return Comparison(old, self.read(service, views.get(trial.cluster)), trial)

    def read(self, service: ServiceRecord, view: ClusterView | None) -> Reading:
        if not view or not view.snapshot.pods.head:
            return Reading({})
        name, label = view.snapshot.record.name, split_label(service)
        if time.monotonic() - self._readings.get(name, (-math.inf,))[0] > _FRESH_SECONDS:
            proxies = proxies_of(view, label)
            sample = proxies[:_MOST_PROXIES]
            found = in_parallel(lambda pod: self._ask(view, pod), sample)
            counters = {pod: tallies for pod, tallies in zip(sample, found) if tallies is not None}
            is_split = service.trial and 0 < service.trial.rung.traffic < 100
            selected = [pod for pod in proxies if pod.split == label or not is_split]
            firsts = {pod: self._firsts.setdefault(pod.uid, tallies) for pod, tallies in counters.items()}
            pace = self._pace(view, counters, selected)
            self._readings[name] = time.monotonic(), Reading(counters, firsts, pace)
        return self._readings[name][1]

    def _pace(self, view: ClusterView, counters: Mapping[Pod, Tallies], selected: Sequence[Pod]) -> float | None:
        """Each proxy reports at times of its own, so only whole reports can be compared."""
        now, cluster = time.monotonic(), view.snapshot.record
        lag, requests = report_seconds(cluster.spec), 0
        for pod, tallies in counters.items():
            count = total(tallies.values()).requests
            last = self._reports.setdefault(pod.uid, _Report(now, count))
            if count != last.total:
                last = self._reports[pod.uid] = _Report(now, count, max(count - last.total, 0))
            requests += last.requests * (now - last.seen <= lag)
        if now - self._first_read.setdefault(cluster.name, now) < lag:
            return None
        return requests * max(len(selected) / max(sum(pod in counters for pod in selected), 1), 1)

    def _ask(self, view: ClusterView, pod: Pod) -> Tallies | None:
        spec, head = view.snapshot.record.spec, view.snapshot.pods.head or pod
        group = next((group for group in spec.groups if group.name == pod.group), spec.head)
        if pod.uid not in self._ports:
            url = f"http://{'127.0.0.1' if pod.is_head else pod.ip}:{listening_port(group, 'metrics-export-port')}"
            self._ports[pod.uid] = self._observer.dashboard(view, head).agent(pod, url)
        try:
            return read_tallies(self._ports[pod.uid])
        except RayOpsError as error:
            self.silence = str(error)
            return None


def stored_tallies(stored: Json) -> Tallies:
    return {name: Tally(*tally) for name, tally in stored.items()}


def _summed(parts: Iterable[Tallies]) -> Tallies:
    tallies: dict[str, Tally] = {}
    for part in parts:
        tallies.update({name: total([tally, tallies.get(name, Tally())]) for name, tally in part.items()})
    return tallies
