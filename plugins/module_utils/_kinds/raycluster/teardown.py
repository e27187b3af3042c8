"""Removes a cluster: its Pods, then what else it owns, and the record last, so that a rerun can finish."""

from __future__ import annotations

import contextlib
import time

from ..._common.objects import Ref
from ..._common.words import plural
from ..._kube.client import Client
from ..._kube.errors import Conflict
from ..._kube.lease import locked
from ..._reconcile.actions import ActionLog
from ..._reconcile.companion import Companion, sync
from ..._reconcile.cursor import Cursor, Progress
from ..._render.labels import CLUSTER
from ..._render.redis_cleanup import render_redis_cleanup
from ..._render.tls import tls_secret_names
from ..._store.encoding import record_name
from ..._store.raycluster import Record
from ..._store.records import delete_record, owner_reference, read_record, write_record
from . import model
from .apply import Applier
from .converge import still_terminating
from .describe import diff_line
from .desired import RETAIN, is_marked
from .model import Removal
from .objects import removable
from .observe import PodCache, read_objects, resource_of, snapshot_of
from .redis_cleanup import clean_redis
from .snapshot import Snapshot

_LOCK_PATIENCE = 60.0


class Teardown:
    def __init__(
        self, client: Client, cursor: Cursor, progress: Progress, log: ActionLog, companion: Companion
    ) -> None:
        self._companion = companion
        self._client = client
        self._cursor = cursor
        self._progress = progress
        self._log = log
        self._cache = PodCache(client, cursor.name)

    def run(self, *, wait: bool, wait_timeout: float, check_mode: bool) -> bool:
        """False if the slice ends first."""
        cursor = self._cursor
        record = read_record(self._client, cursor.name)
        if not record or record.uid != (cursor.uid or record.uid):
            return True
        if not cursor.uid:
            cursor.deadline = time.time() + wait_timeout
            self._preview(record, self._log if check_mode else None)
            if check_mode:
                return True
            cursor.uid = record.uid
            self._stop_pods(record)
        # Redis can only be cleaned once the head has stopped writing to it.
        cleanup = render_redis_cleanup(record.spec())
        with contextlib.closing(self._cache):
            if (wait or cleanup) and not self._await_pods(record, wait_timeout):
                return False
        if cleanup and not clean_redis(self._client, record, cleanup, cursor, self._progress):
            return False
        self._remove_rest(record, self._client, self._log)
        return True

    def _preview(self, record: Record, log: ActionLog | None) -> None:
        self._cache.refresh()
        foreseen = log or ActionLog()
        for pod in snapshot_of(record, self._cache.pods.values(), {}).pods:
            if not pod.terminating:
                foreseen.add("delete", "Pod", model.TEARDOWN, pod.name, pod.group)
        retained = self._remove_rest(record, self._client.dry_run(), foreseen)
        lines = [diff_line(action) for action in foreseen.to_json()]
        lines += ["- remove its keys from Redis"] if render_redis_cleanup(record.spec()) else []
        self._cursor.diff = "\n".join([f"RayCluster {record.name} in namespace {self._client.namespace}", *lines, ""])
        left = [*record.state.others, *(f"{ref.kind} {ref.name}" for ref in retained)]
        if left:
            self._cursor.notes.append(f"Left in place, since the cluster does not own them: {', '.join(left)}.")

    def _stop_pods(self, record: Record) -> None:
        with locked(self._client, record_name(record.name), owner_reference(record), _LOCK_PATIENCE) as writer:
            marked: Record | None = record
            while (
                marked and marked.uid == record.uid and not marked.deleting and time.time() < self._cursor.deadline + 60
            ):
                with contextlib.suppress(Conflict):
                    write_record(writer, marked.with_state(deleting=True))
                marked = read_record(writer, record.name)
            self._cache.refresh()
            self._delete_pods(writer, record)

    def _delete_pods(self, client: Client, record: Record) -> Snapshot:
        snapshot = snapshot_of(record, self._cache.pods.values(), {})
        removals = [Removal(pod, model.TEARDOWN) for pod in snapshot.pods if not pod.terminating]
        Applier(client, snapshot, self._cache.pods, self._log).delete_pods(removals, "FailedDeleteAllPods")
        return snapshot_of(record, self._cache.pods.values(), {})

    def _await_pods(self, record: Record, wait_timeout: float) -> bool:
        self._cache.refresh()
        while True:
            # Also takes a Pod whose create, by a run that has died, arrives only now.
            pods = list(self._delete_pods(self._client, record).pods)
            if not pods:
                return True
            self._progress.note(f"{record.name}: {plural(len(pods), 'Pod')} terminating")
            if time.time() > self._cursor.deadline:
                raise still_terminating(record.name, f"is not torn down after {wait_timeout:.0f} s", pods)
            if self._progress.slice_is_over():
                return False
            self._cache.wait(1.5)

    def _remove_rest(self, record: Record, client: Client, log: ActionLog) -> list[Ref]:
        """Returns what is retained. Roles that the caller has no right to are left to the garbage collector."""
        issued = [Ref("v1", "Secret", name) for name in tls_secret_names(record.spec())]
        objects = read_objects(client, issued, record.state.objects, forbidden=set())
        going = dict(reversed(removable(snapshot_of(record, (), objects)).items()))
        # cert-manager's Secrets have no owner; they go after their Certificates, or it would issue them again.
        for ref in issued:
            if ref in objects and objects[ref]["metadata"].get("labels", {}).get(CLUSTER) == record.name:
                going[ref] = objects[ref]
        for ref, live in going.items():
            client.delete(resource_of(client, ref), ref.name, live["metadata"]["uid"])
            log.add("delete", ref.kind, model.TEARDOWN, ref.name)
        if record.has_keeper:
            sync(client, lambda: self._companion(client, record.with_state(deleting=True)), log)
        delete_record(client, record)
        holder = owner_reference(record)
        log.add("delete", holder["kind"], model.TEARDOWN, holder["name"])
        return [ref for ref, live in objects.items() if is_marked(live, RETAIN)]
