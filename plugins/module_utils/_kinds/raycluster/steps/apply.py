"""Carries out a Plan, under the Lease."""

from __future__ import annotations

import base64
import itertools
import math
import random
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._engine.actions import MISSING, ActionLog
from ...._engine.objects.live import create_once, write_object
from ...._engine.objects.plan import ObjectChange, with_owners
from ...._kube.client import Client
from ...._kube.errors import ApiError, Conflict
from ...._kube.exec import ExecFailed, ExecRefused
from ...._kube.parallel import in_parallel
from ...._kube.resources import POD
from ...._manifest.raycluster.model import HEAD_GROUP, ClusterSpec
from ...._ray.dashboard import Dashboard
from ...._ray.drain import DrainUnavailable, drain_nodes
from ...._ray.nodes import Drain
from ...._ray.pods import DRAIN_MARK, DrainMark, Pod, read_pod
from ...._render.names import pod_prefix
from ...._render.objects.keeper_rights import KEPT_UP
from ...._render.pod.replica import place_pod
from ...._render.ports import dashboard_port, gcs_port
from ...._store.raycluster import ClusterRecord, ClusterState
from ...._store.records import write_record
from ..incidents.roll_call import dismissing
from ..kueue.finalizers import release
from ..kueue.marks import for_the_queue
from ..observe.config import config_note
from ..observe.lost_token import TokenLost, lost_secret, running_token
from ..observe.snapshot import Snapshot
from ..plan.metadata import stamped_pod
from ..plan.model import INCOMPLETE, NewReplica, Plan, Relabel, Removal
from ..plan.objects import owners_of
from ..plan.token import NEW_TOKEN
from ..status.progress import log_drain

#: Kubernetes' own alphabet for generated names: no vowels, so no words.
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_RANDOM = random.SystemRandom()


def random_suffix() -> str:
    return "".join(_RANDOM.choices(_SUFFIX_LETTERS, k=5))


def with_head_name(record: ClusterRecord, spec: ClusterSpec) -> ClusterRecord:
    """A name that was stored and never seen is kept: its create may still be on its way."""
    if record.state.head and not record.state.head_created:
        return record
    return record.with_state(head=pod_prefix(spec, spec.head) + random_suffix(), head_created=False)


def with_head_seen(record: ClusterRecord, pods: Iterable[Pod]) -> ClusterRecord:
    """Any pass that sees the head spends its name: the run that made it may have died before it could."""
    if record.state.head_created or not any(pod.name == record.state.head for pod in pods):
        return record
    return record.with_state(head_created=True)


def owned(body: Json, record: ClusterRecord, token: bytes = b"") -> Json:
    """`body` as it is sent: owned by the record, and if it is the token Secret, with that token or a fresh one."""
    if body["kind"] == "Secret" and "data" not in body:
        token = token or base64.b64encode(secrets.token_bytes(32))
        body = {**body, "data": {"auth_token": base64.b64encode(token).decode()}}
    return with_owners(body, owners_of(body, record))


def as_sent(change: ObjectChange, record: ClusterRecord, token: bytes = b"") -> ObjectChange:
    if change.verb == "update" and change.body.get("data") == NEW_TOKEN:
        fresh = owned({"kind": "Secret", "metadata": {}}, record)["data"]
        return change._replace(body={**change.body, "data": fresh})
    return change._replace(body=owned(change.body, record, token)) if change.verb in ("create", "replace") else change


class Refusal(NamedTuple):
    error: ApiError
    #: KubeRay's name for the step, for the ReplicaFailure condition.
    reason: str


class Applier:
    """Keeps `record`, `pods` and `objects` in step with its writes, also when one fails."""

    def __init__(self, client: Client, snapshot: Snapshot, pods: dict[str, Pod], log: ActionLog) -> None:
        self.record = snapshot.record
        self.objects = dict(snapshot.objects)
        #: KubeRay's name for the step under way, for the ReplicaFailure condition.
        self.failure_reason = ""
        #: By Pod UID, why Ray did not take a drain.
        self.refusals: dict[str, str] = {}
        #: By group, or by kind of object, what the API server would not take. The other parts go on without it.
        self.refused: dict[str, Refusal] = {}
        self._client = client
        self._pods = pods
        self._head = snapshot.pods.head
        self._log = log
        self._snapshot = snapshot

    def apply(self, spec: ClusterSpec, plan: Plan, *, force: bool = False) -> None:
        self._announce(spec, plan, creates_head=any(replica.group.is_head for replica in plan.create))
        lost = [
            change for change in plan.objects if change.verb == "create" and change.ref == lost_secret(self._snapshot)
        ]
        for change in plan.objects:
            if change.verb == "update" and change.ref.kind in KEPT_UP:
                self._apart(change.ref.kind, partial(self.change_object, change))
            elif change.verb != "delete" and change not in lost:
                self.change_object(change)
        token = self._token_to_keep(plan) if lost else b""
        self._delete_planned(plan.delete)
        for change in lost:
            # Only now, so that an interrupted run still shows that the head's token is lost.
            self.change_object(change, token)
        in_parallel(self._relabel, plan.relabel)
        in_parallel(lambda mark: self._patch(mark.pod, mark.patch), plan.idle_marks)
        for change in plan.recounts:
            self._apart(change.ref.kind, partial(self._write, change))
        self._create_planned(spec, plan)
        self._drain(spec, plan.drain, force=force)
        release(self._client, plan.release, self._pods)
        for change in plan.objects:
            if change.verb == "delete":
                self.change_object(change)

    def state_after(self, wanted: Collection[Ref]) -> ClusterState:
        """The record's state without what is now done."""
        state = self.record.state
        remaining = {uid for uid, pod in self._pods.items() if not pod.terminating}
        replaced = any(pod.is_head and uid != state.head_restart for uid, pod in self._pods.items())
        record = with_head_seen(self.record, self._pods.values())
        return record.with_state(
            head_restart="" if replaced else state.head_restart,
            removals=tuple(uid for uid in state.removals if uid in remaining),
            objects=tuple(ref for ref in state.objects if ref in wanted or ref in self.objects),
        ).state

    def change_object(self, change: ObjectChange, token: bytes = b"") -> None:
        self._write(change, token)
        self._log.add_object(change)

    def _write(self, change: ObjectChange, token: bytes = b"") -> None:
        written = write_object(self._client, as_sent(change, self.record, token))
        self.objects.pop(change.ref, None)
        if written:
            self.objects[change.ref] = written

    def delete_pods(self, removals: Sequence[Removal], failure_reason: str) -> None:
        def delete(removal: Removal) -> None:
            pod = removal.pod
            # The other hosts of a replica that has lost one may have work that no drain has seen to its end.
            grace = None if removal.reason == INCOMPLETE else pod.removal_grace
            answer = self._client.delete(POD, pod.name, pod.uid, grace=grace) or {}
            metadata = answer.get("metadata", {})
            if metadata.get("deletionGracePeriodSeconds") or metadata.get("finalizers"):
                self._pods[pod.uid] = read_pod(answer)
            else:
                self._pods.pop(pod.uid, None)
            self._log.add("delete", "Pod", removal.reason, pod.name, pod.group)

        if not self.record.deleting:
            self._store(dismissing(self.record, (pod for pod, _ in removals)))
        self.failure_reason = failure_reason
        in_parallel(delete, removals)
        self.failure_reason = ""

    def _apart(self, part: str, step: Callable[[], None]) -> None:
        try:
            step()
        except ApiError as error:
            if isinstance(error, Conflict) or error.status not in (400, 403, 422):
                raise
            self.refused[part], self.failure_reason = Refusal(error, self.failure_reason), ""

    def _delete_planned(self, removals: Sequence[Removal]) -> None:
        by_group: dict[str, list[Removal]] = {}
        for removal in removals:
            by_group.setdefault(HEAD_GROUP if removal.pod.is_head else removal.pod.group, []).append(removal)
        heads = by_group.pop(HEAD_GROUP, [])
        for name, of_group in by_group.items():
            self._apart(name, partial(self.delete_pods, of_group, "FailedDeleteWorkerPod"))
        # The head goes last: while it is there, an interrupted restart is seen as unfinished.
        for name in by_group.keys() & self.refused.keys() if any(pod.ray_running for pod, _ in heads) else ():
            raise self.refused[name].error
        self._apart(HEAD_GROUP, partial(self.delete_pods, heads, "FailedDeleteHeadPod"))

    def _create_planned(self, spec: ClusterSpec, plan: Plan) -> None:
        for name, replicas in itertools.groupby(plan.create, lambda replica: replica.group.name):
            # Workers cannot start without the head, and would take its quota.
            if not self.refused.keys() & {name, HEAD_GROUP}:
                self._apart(name, partial(self._create, spec, plan, list(replicas)))

    def _token_to_keep(self, plan: Plan) -> bytes:
        try:
            return running_token(self._client, self._snapshot)
        except TokenLost:
            if not any(removal.pod == self._head for removal in plan.delete):
                raise
            return b""

    def _announce(self, spec: ClusterSpec, plan: Plan, *, creates_head: bool) -> None:
        """Stores what a later run must know if this one dies halfway."""
        record = with_head_seen(self.record.wanted() if plan.store_bounds else self.record, self._pods.values())
        if creates_head:
            record = with_head_name(record, spec)
        made = [change.ref for change in plan.objects if change.verb != "delete"]
        record = record.with_state(objects=tuple(dict.fromkeys([*record.state.objects, *made])))
        record = record.with_state(evicted_head=plan.evicted_head or record.state.evicted_head)
        self._store(dismissing(record, (pod for pod, _ in plan.delete)))

    def _store(self, record: ClusterRecord) -> None:
        if record.state != self.record.state:
            self.record = write_record(self._client, record)

    def _create(self, spec: ClusterSpec, plan: Plan, replicas: Sequence[NewReplica]) -> None:
        """They are all of one group."""
        group = replicas[0].group
        stamped = owned(stamped_pod(spec, group, config_note(self.record, group.name)), self.record)
        pod_name = pod_prefix(spec, group)
        taken = {name for pod in self._pods.values() for name in (pod.name, pod.replica_name)}

        def unused(prefix: str) -> str:
            name = prefix + random_suffix()
            while name in taken:
                name = prefix + random_suffix()
            taken.add(name)
            return name

        def create(body: Json) -> None:
            pod = read_pod(create_once(self._client, POD, body))
            self._pods[pod.uid] = pod
            self._log.add("create", "Pod", MISSING, pod.name, pod.group)

        bodies = []
        for replica in replicas:
            replica_name = unused(f"{group.name[:57]}-") if group.hosts > 1 else ""
            template = for_the_queue(stamped, self.record, plan, replica, replica_name)
            for host in range(group.hosts):
                name = self.record.state.head if group.is_head else unused(pod_name)
                bodies.append(place_pod(template, spec, group, name, replica.position, replica_name, host))
        self.failure_reason = "FailedCreateHeadPod" if group.is_head else "FailedCreateWorkerPod"
        in_parallel(create, bodies)
        self.failure_reason = ""

    def _relabel(self, relabel: Relabel) -> None:
        if self._patch(relabel.pod, relabel.patch):
            self._log.add("update", "Pod", relabel.reason, relabel.pod.name, relabel.pod.group)

    def _patch(self, pod: Pod, metadata: Json) -> bool:
        try:
            patched = self._client.patch(POD, pod.name, {"metadata": {**metadata, "uid": pod.uid}})
        except ApiError as error:
            if not error.is_other_object:
                raise
            return False
        if patched:
            self._pods[pod.uid] = read_pod(patched)
        return bool(patched)

    def _drain(self, spec: ClusterSpec, drains: Sequence[Drain], *, force: bool) -> None:
        if not drains or not self._head:
            return

        def mark(drain: Drain, *, accepted: bool) -> None:
            deadline = math.ceil(self._client.now() + drain.notice) if accepted and drain.notice else 0
            annotation = DrainMark(drain.node_id, drain.reason, accepted, deadline).to_annotation()
            self._patch(drain.pod, {"annotations": {DRAIN_MARK: annotation}})

        # Marked first: a preemption is final, so a run that dies now must not choose other victims next time.
        announced = [drain for drain in drains if drain.may_preempt and not drain.pod.drain]
        in_parallel(lambda drain: mark(drain, accepted=False), announced)
        try:
            refusals = drain_nodes(Dashboard(self._client, self._head, dashboard_port(spec)), gcs_port(spec), drains)
        except ExecFailed as error:
            if not force:
                if isinstance(error, ExecRefused):
                    untaken = [drain for drain in drains if not (drain.pod.drain and drain.pod.drain.accepted)]
                    withdrawn = untaken if isinstance(error, DrainUnavailable) else announced
                    in_parallel(lambda drain: self._patch(drain.pod, {"annotations": {DRAIN_MARK: None}}), withdrawn)
                raise RayOpsError(
                    f"Cannot drain worker {drains[0].pod.name}: {error}. Check the head and the right to exec in "
                    "it, or set force to remove workers without a drain."
                ) from error
            self.delete_pods([Removal(drain.pod, drain.reason) for drain in drains], "FailedDeleteWorkerPod")
            return
        self.refusals = {drain.pod.uid: refusals[drain.node_id] for drain in drains if refusals[drain.node_id]}
        accepted = [drain for drain in drains if drain.pod.uid not in self.refusals]
        in_parallel(lambda drain: mark(drain, accepted=True), accepted)
        for drain in accepted:
            log_drain(self._log, drain)
