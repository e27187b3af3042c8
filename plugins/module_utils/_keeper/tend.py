"""The keeper's passes over one cluster, in a thread of its own, so that a broken one holds up no other."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import threading
import time
from collections.abc import Sequence

from .._common.clock import timestamp
from .._common.errors import RayOpsError
from .._common.objects import Json, Ref
from .._common.redact import Scrubber, secrets_in
from .._kinds.raycluster.describe import describe_action
from .._kinds.raycluster.desired import desired_objects
from .._kinds.raycluster.model import Plan, Policy
from .._kinds.raycluster.observe import read_objects
from .._kinds.raycluster.plan import make_plan
from .._kinds.raycluster.reconcile import Reconciler
from .._kinds.raycluster.snapshot import Snapshot
from .._kinds.rayjob.observe import JobWatch
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.resources import EVENT
from .._manifest.raycluster.model import ORIGIN_KIND_LABEL, ORIGIN_NAME_LABEL, ClusterSpec
from .._manifest.raycluster.validate import validate_cluster
from .._ray.nodes import RayUnreachable, RayView
from .._reconcile.actions import ActionLog
from .._render.keeper_rights import KEEPER, KEPT_UP
from .._render.names import head_service_name
from .._store.raycluster import Record
from .._store.records import owner_reference, read_record
from .backoff import Restraint
from .cache import RayPods
from .jobs import tend_job
from .metrics import Metrics

#: It picks no victims, starts no drain and rolls nothing.
_POLICY = Policy(groups=frozenset(), rolls=False, drains=False)
_IDLE_SECONDS, _WATCHFUL_SECONDS = 60.0, 3.0
#: How long an Unhealthy event keeps its Pod under suspicion.
_SUSPECT_SECONDS = 45.0
_LOCK_PATIENCE = 30.0
#: A job's cluster that gives no answer for this long is reported, once.
_RAY_PATIENCE = 30.0
_log = logging.getLogger("keeper")


class _NotOurs(RayOpsError):
    """The record has gone, is being torn down, or has opted out."""


def plan_upkeep(spec: ClusterSpec, objects: Sequence[Json], snapshot: Snapshot, policy: Policy, ray: RayView) -> Plan:
    plan = make_plan(spec, [obj for obj in objects if obj["kind"] in KEPT_UP], snapshot, policy, ray)
    proven = snapshot.record.state.proven
    if proven and plan.create:
        document = {**snapshot.record.document, "spec": {**spec.raw, "workerGroupSpecs": list(proven.values())}}
        old = dataclasses.replace(snapshot.record, document=document).with_state(pending_bounds={}).spec()
        groups = {group.name: group for group in old.groups}
        plan.create = [replica._replace(group=groups.get(replica.group.name, replica.group)) for replica in plan.create]
    return dataclasses.replace(plan, relabel=[], objects=[change for change in plan.objects if change.verb == "update"])


class _Upkeep(Reconciler):
    """Reads only the objects that the keeper's Role names."""

    def read_objects(self, record: Record) -> dict[Ref, Json]:
        kept_up = [Ref.of(obj) for obj in desired_objects(record) if obj["kind"] in KEPT_UP]
        return read_objects(self.client, [Ref("v1", "Service", head_service_name(record.spec())), *kept_up])

    def still_listed(self, snapshot: Snapshot) -> set[Ref]:
        return set(snapshot.record.state.objects)


class Tender:
    def __init__(self, client: Client, record: Record, pods: RayPods, metrics: Metrics) -> None:
        self.record = record
        self._client = client
        self._pods = pods
        self._metrics = metrics
        self._actions = ActionLog()
        self._reconciler = _Upkeep(client, record.name, self._actions, self._accept, plan_upkeep)
        self._restraint = Restraint()
        self._job_watch = JobWatch(client, only_log_end=True)
        self._ray_silent_since: float | None = None
        self._suspects: dict[str, float] = {}
        self._checked: tuple[object, float] = (None, 0.0)
        self._last_error = ""
        self._woken = threading.Event()
        self._stopped = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def suspect(self, uid: str) -> None:
        self._suspects[uid] = time.time()
        self.wake()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def _accept(self, record: Record | None) -> Record:
        if not record or record.uid != self.record.uid or record.deleting or not record.has_keeper:
            raise _NotOurs
        return record

    def _run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            self._woken.clear()
            pause, timeout = 0.05 + len(self._reconciler.cache.pods) / 2000, 0.0
            try:
                timeout = self._pass()
                failures, self._last_error = 0, ""
            except (Conflict, _NotOurs):
                pause, self._checked = 0.3, (None, 0.0)
            except Exception as error:  # noqa: BLE001 - a broken cluster must not end its thread
                failures += 1
                pause = min(0.5 * 2 ** min(failures, 10), 30.0)
                self._report_error(error)
            self._report_actions()
            self._stopped.wait(pause)
            self._woken.wait(timeout)

    def _pass(self) -> float:
        """Returns the seconds until the next pass, if nothing happens before."""
        record, reconciler, now = self.record, self._reconciler, time.time()
        reconciler.cache.pods = self._pods.of_cluster(record.name)
        # Objects are not watched; a run that changes one writes the record too.
        version = record.metadata["resourceVersion"]
        if self._checked[0] != version or now - self._checked[1] > _IDLE_SECONDS / 2:
            validate_cluster(record.spec())
            reconciler.observe_objects(record)
            self._checked = (version, now)
        snapshot = reconciler.snapshot(record)
        for uid, since in list(self._suspects.items()):
            if now - since > _SUSPECT_SECONDS or uid not in snapshot.pods.by_uid:
                del self._suspects[uid]
        hands_off = self._restraint.hands_off(snapshot.pods, now)
        policy = dataclasses.replace(_POLICY, suspects=frozenset(list(self._suspects)), hands_off=hands_off)
        # The cache only decides whether to take the Lease. Under it, the Pods are listed afresh.
        try:
            done = reconciler.run_pass(snapshot, policy, _LOCK_PATIENCE)
        except ApiError:
            # A job's deadline and cleanup hold even while one of its Pods cannot be made.
            self._tend_job(self._accept(read_record(self._client, record.name, record.kind)))
            raise
        self._restraint.note(done.plan, time.time())
        self._metrics.count("passes_total", cluster=record.name)
        follows_job = self._tend_job(done.snapshot.record)
        if follows_job or self._suspects or hands_off or done.plan.deferred or done.plan.has_work:
            return _WATCHFUL_SECONDS
        return _IDLE_SECONDS if all(pod.ready for pod in done.snapshot.pods) else _IDLE_SECONDS / 4

    def _tend_job(self, record: Record) -> bool:
        labels = record.spec().labels
        job = labels.get(ORIGIN_NAME_LABEL) if labels.get(ORIGIN_KIND_LABEL) == "RayJob" else None
        try:
            more_to_come = bool(job and tend_job(self._client, record, job, self._job_watch, self._actions))
        except RayUnreachable as error:
            self._job_watch.reconnect()
            self._ray_silent_since = self._ray_silent_since or time.time()
            if time.time() - self._ray_silent_since > _RAY_PATIENCE:
                self._ray_silent_since = math.inf
                self._report_error(RayOpsError(f"RayJob {job} needs a run for its deadlines and cleanup: {error}"))
            return True
        self._ray_silent_since = None
        return more_to_come

    def _report_actions(self) -> None:
        for action in self._actions.take():
            self._metrics.count(
                "actions_total", action["count"], cluster=self.record.name, verb=action["verb"], kind=action["kind"]
            )
            self._record_event("Normal", f"{action['verb'].title()}d{action['kind']}", describe_action(action))

    def _report_error(self, error: Exception) -> None:
        self._metrics.count("errors_total", cluster=self.record.name)
        text = str(error) if isinstance(error, RayOpsError) else f"Unexpected {error!r}"
        text = Scrubber(secrets_in(self.record.document)).scrub(text)
        # Pod names differ from try to try, so only the end tells whether it is news.
        if text[-80:] != self._last_error:
            self._last_error = text[-80:]
            self._record_event("Warning", "UpkeepFailed", text)

    def _record_event(self, kind: str, reason: str, message: str) -> None:
        _log.info("%s: %s", self.record.name, message)
        holder, now = owner_reference(self.record), timestamp(time.time())
        involved = {key: holder[key] for key in ("apiVersion", "kind", "name", "uid")}
        event = {
            "metadata": {"name": f"{holder['name']}.{time.time_ns():x}"},
            "involvedObject": {**involved, "namespace": self._client.namespace},
            "type": kind,
            "reason": reason,
            "message": message[:1000],
            "source": {"component": KEEPER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with contextlib.suppress(RayOpsError):
            self._client.request("POST", EVENT.path(self._client.namespace), "an Event", event, patience=0)
