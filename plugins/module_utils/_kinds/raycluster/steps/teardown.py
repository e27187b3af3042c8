"""Removes a cluster: its Pods, then what else it owns, and the record last, so that a rerun can finish."""

from __future__ import annotations

import time
from operator import itemgetter
from typing import Any

from ...._common.objects import MANAGED_BY, MANAGER, Json, Ref, is_orphan
from ...._common.words import listed, plural
from ...._engine.actions import TEARDOWN, ActionLog
from ...._engine.context import Context, Wait
from ...._engine.diff import diff_line
from ...._engine.kind import Kind
from ...._engine.objects.live import read_objects, write_objects
from ...._engine.objects.plan import plan_objects
from ...._engine.removal import delete_before_its_keeper
from ...._engine.step import Preview, Step
from ...._kube.client import Client
from ...._kube.lease import try_lease
from ...._kube.resources import POD, SECRET, SERVICE
from ...._ray.pods import Pod
from ...._render.labels import CLUSTER
from ...._render.objects.keeper_rights import rights_name
from ...._render.objects.redis_cleanup import render_redis_cleanup
from ...._render.objects.tls import tls_secret_names
from ...._store.raycluster import ClusterRecord
from ..kind import DepartingCluster
from ..kuberay.takeover import as_taken
from ..kueue.finalizers import release, release_leftovers
from ..observe.snapshot import Snapshot
from ..plan.desired import RETAIN, is_marked
from ..plan.model import Removal
from ..plan.objects import removable
from ..status.disturbance import warn_of_lost_work
from .apply import Applier
from .converge import still_terminating
from .redis_cleanup import RedisCleanup


def warn_of_orphans(context: Context, name: str) -> None:
    """For a teardown that finds no record."""
    left, selector = [], f"{CLUSTER}={name},{MANAGED_BY}={MANAGER}"
    for resource in (POD, SERVICE, SECRET):
        found: list[Json] = context.client.list_all(resource, itemgetter("metadata"), labelSelector=selector)[0]
        left += [f"{resource.kind} {it['name']}" for it in found if is_orphan(it) and "deletionTimestamp" not in it]
    if left:
        context.warnings.append(
            f"RayCluster {name} has no record, so these are left in place: {listed(left, 10)}. Deploy its manifest, "
            f"which takes them back, and tear it down again; or delete what has the labels {selector}."
        )


def free_leftovers(context: Context, name: str, *, check_mode: bool) -> None:
    """For a teardown that finds no record. Pods that went with it keep their quota until they are let go."""
    client = context.client.dry_run() if check_mode else context.client
    for pod in release_leftovers(client, context.pods(name)):
        context.log.add("delete", "Pod", TEARDOWN, pod.name, pod.group)


class TearDown(Step):
    def __init__(
        self, context: Context, record: ClusterRecord, timeout: float, *, wait: bool = True, only_unowned: bool = False
    ) -> None:
        """With `only_unowned`, the objects that the record owns are left to the garbage collector."""
        self._only_unowned = only_unowned
        self._context = context
        self._client = context.client
        self._record = record.with_state(deleting=True)
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        job = render_redis_cleanup(record.spec)
        self._redis = RedisCleanup(context, record, job, self._deadline) if job else None
        # Redis can only be cleaned once the head has stopped writing to it.
        self._waits = wait or bool(job)
        self._has_begun = False

    def describe(self, kind: Kind[Any], preview: Preview) -> None:
        context, record, log = self._context, self._record, kind.context.log
        try_lease(self._client, record.lease_name)
        for pod in self._snapshot().pods:
            if not pod.terminating:
                log.add("delete", "Pod", TEARDOWN, pod.name, pod.group)
        retained = self._remove_rest(record, self._client.dry_run(), log)
        lines = [*map(diff_line, log.to_json()), *(["- remove its keys from Redis"] if self._redis else [])]
        context.diff = "\n".join([f"RayCluster {record.name} in namespace {self._client.namespace}", *lines, ""])
        left = [*record.state.others, *(f"{ref.kind} {ref.name}" for ref in retained)]
        if left:
            context.notes.append(f"Left in place, since the cluster does not own them: {', '.join(left)}.")

    def warn_of_lost_work(self) -> None:
        warn_of_lost_work(self._context, self._snapshot())

    def apply(self, kind: DepartingCluster) -> Wait | None:
        if not self._has_begun:
            self._begin(kind)
        record = kind.record
        # Also takes a Pod whose create, by a run that has died, arrives only now.
        pods = self._delete_pods(self._client)
        if pods and self._waits:
            if time.monotonic() > self._deadline:
                raise still_terminating(record.name, f"is not torn down after {self._timeout:.0f} s", pods)
            return Wait(1.5, f"{record.name}: {plural(len(pods), 'Pod')} terminating")
        wait = self._redis.run_pass() if self._redis else None
        if not wait:
            self._redis = None
            self._remove_rest(record, self._client, self._context.log)
            kind.is_deleted = True
        return wait

    def _snapshot(self) -> Snapshot:
        pods = as_taken(self._record, self._context.pods(self._record.name).pods.values())
        return Snapshot.of(self._record, pods, {}, self._client.now())

    def _begin(self, kind: DepartingCluster) -> None:
        writer = kind.lock()
        if kind.read() and not kind.record.deleting:
            kind.store(kind.record.with_state(deleting=True))
        self._context.pods(self._record.name).refresh()
        self._delete_pods(writer)
        self._has_begun = True

    def _delete_pods(self, client: Client) -> list[Pod]:
        """Returns those that are still there."""
        snapshot, cache = self._snapshot(), self._context.pods(self._record.name)
        removals = [Removal(pod, TEARDOWN) for pod in snapshot.pods if not pod.terminating]
        Applier(client, snapshot, cache.pods, self._context.log).delete_pods(removals, "FailedDeleteAllPods")
        release(client, [pod for pod in self._snapshot().pods if pod.awaits_release], cache.pods)
        return list(self._snapshot().pods)

    def _remove_rest(self, record: ClusterRecord, client: Client, log: ActionLog) -> list[Ref]:
        """Returns what is retained. Roles that the caller has no right to are left to the garbage collector."""
        issued = [Ref("v1", "Secret", name) for name in tls_secret_names(record.spec)]
        made = [ref for ref in record.state.objects if ref.kind == "Certificate" or not self._only_unowned]
        objects = read_objects(client, issued, made, forbidden=set())
        # cert-manager's Secrets have no owner; they go after their Certificates, or it would issue them again.
        going: dict[Ref, Json] = {
            ref: objects[ref]
            for ref in issued
            if ref in objects and objects[ref]["metadata"].get("labels", {}).get(CLUSTER) == record.name
        }
        going.update(removable(Snapshot.of(record, (), objects, 0.0)))
        changes, record = plan_objects((), going), record.with_state(deleting=True)
        rights = [change for change in changes if change.ref.name == rights_name(record.spec)]
        write_objects(client, [change for change in changes if change not in rights], log, TEARDOWN)
        of_keeper = self._context.plan_keeper(client, record) if record.has_keeper else ()
        delete_before_its_keeper(client, record, of_keeper, log, rights)
        return [ref for ref, live in objects.items() if is_marked(live, RETAIN)]
