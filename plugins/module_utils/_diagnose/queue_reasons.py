"""Why Kueue holds a Pod back. The Pod does not say, but its Workload does, and so do the Workload's Events."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.words import start_of
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import EVENT
from .._manifest.raycluster.kueue import API_VERSIONS
from .._ray.pods import Pod

#: Until Kueue has given a reason, and from then on.
_SOON, _LATER = 1.0, 10.0
#: Kueue admits at once what fits. After this long a Pod is waiting, even if no reason can be read.
_PROMPTLY = 10.0
_VERDICTS = ("Pending", "Preempted", "EvictedDueTo", "QuotaReserved", "Admitted")


def has_to_wait(pod: Pod, now: float) -> bool:
    """As opposed to passing the gate, which takes every Pod a moment."""
    return pod.is_gated and (bool(pod.unschedulable) or now - pod.created > _PROMPTLY)


class QueueReasons:
    def __init__(self, client: Client) -> None:
        self._client = client
        #: By the name of a Pod group, or of a Pod that is in none.
        self._reasons: dict[str, str] = {}
        self._read_at = -math.inf
        self._reads_workloads = True

    def added_to(self, pods: Collection[Pod]) -> Collection[Pod]:
        """Makes no request unless a Pod is gated."""
        gated = [pod for pod in pods if pod.is_gated]
        if not gated:
            self._reasons = {}
            return pods
        is_news = any(_key(pod) not in self._reasons and not has_to_wait(pod, self._client.now()) for pod in gated)
        if time.monotonic() - self._read_at > (_SOON if is_news else _LATER):
            self._reasons, self._read_at = self._read(gated), time.monotonic()
        return [pod._replace(unschedulable=self._reasons.get(_key(pod), "")) if pod.is_gated else pod for pod in pods]

    def _read(self, gated: list[Pod]) -> dict[str, str]:
        try:
            said = self._from_workloads() if self._reads_workloads else None
            said = self._from_events() if said is None else said
        except RayOpsError:
            # A missing reason must not fail the wait that it would explain.
            return {}
        # The Workload of a Pod in no group is named pod-NAME-HASH.
        alone = {name[len("pod-") :].rpartition("-")[0]: words for name, words in said.items()}
        found = {_key(pod): (said if pod.pod_group else alone).get(_key(pod), "") for pod in gated}
        return {key: start_of(words, 500) for key, words in found.items() if words}

    def _from_workloads(self) -> dict[str, str] | None:
        """None without the right to them, which `edit` lacks."""
        resource = next(filter(None, (self._client.resource(version, "Workload") for version in API_VERSIONS)), None)
        try:
            return dict(self._client.list_all(resource, _why_waiting)[0]) if resource else None
        except ApiError as error:
            if not error.is_permission:
                raise
            self._reads_workloads = False
            return None

    def _from_events(self) -> dict[str, str]:
        events: list[Json] = self._client.list_all(EVENT, dict, fieldSelector="involvedObject.kind=Workload")[0]
        return last_verdicts(events)


def last_verdicts(events: Iterable[Json]) -> dict[str, str]:
    """By Workload; empty for one that was last admitted."""
    verdicts = [event for event in events if event.get("reason", "").startswith(_VERDICTS)]
    # Times are in whole seconds, so the order of writing decides within one.
    verdicts.sort(key=lambda e: (e.get("lastTimestamp") or "", e["metadata"]["resourceVersion"].zfill(20)))
    return {
        event["involvedObject"]["name"]: "" if event["reason"] in _VERDICTS[-2:] else event.get("message", "")
        for event in verdicts
    }


def _why_waiting(workload: Json) -> tuple[str, str]:
    status = workload.get("status") or {}
    conditions = {item["type"]: item for item in status.get("conditions") or ()}
    reserved = conditions.get("QuotaReserved", {})
    checks = [
        f"admission check {check['name']} is {check['state']}: {check.get('message', '')}".rstrip(": ")
        for check in status.get("admissionChecks") or ()
        if check["state"] != "Ready"
    ]
    words = reserved.get("message", "") if reserved.get("status") == "False" else "; ".join(checks)
    return workload["metadata"]["name"], words


def _key(pod: Pod) -> str:
    return pod.pod_group or pod.name
