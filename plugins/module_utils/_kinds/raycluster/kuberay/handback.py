"""Hands a cluster to KubeRay's operator, which carries on with the same Pods."""

from __future__ import annotations

import time
from typing import Any

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGED_BY, MANAGER, Json, Ref
from ...._common.words import listed
from ...._engine.actions import ActionLog
from ...._engine.context import Context, Wait
from ...._engine.diff import diff_line
from ...._engine.objects.fields import FIELDS
from ...._engine.objects.live import resource_of, write_objects
from ...._engine.step import Preview, Step
from ...._kube.client import Client
from ...._kube.errors import ApiError, Conflict
from ...._kube.lease import try_lease
from ...._kube.parallel import in_parallel
from ...._kube.resources import POD, RAY_CLUSTER
from ...._ray.pod_cache import MARKER
from ...._ray.pods import CONFIG_NOTE, HOSTS, METADATA_STAMP, Pod
from ...._render.auth import ROTATIONS
from ...._render.autoscaler_link import credential_name
from ...._render.labels import RAY_VERSION, REVISION
from ...._render.objects.keeper_rights import rights_name
from ...._render.objects.kuberay import render_raycluster
from ...._store.encoding import RECORD_LABEL, STATE_LABEL
from ...._store.history import forget_history
from ...._store.raycluster import ClusterRecord
from ...._store.record import IN_RAYCLUSTER
from ...._store.records import delete_record, write_record
from ...._store.withheld import forget_withheld, require_whole
from ..edit.holder import installed_crd
from ..kind import DepartingCluster
from ..observe.snapshot import Snapshot
from ..plan.head import workers_go_with
from .dependents import owners_after, read_dependents

HANDED_BACK = "handed back"
#: On the RayCluster: the UID of the record that it came from, by which a later run knows it for its own.
_ORIGIN = "rayops.k8s/handed-back-from"
_OPERATOR_SECONDS = 60.0


def without_stalled_handback(record: ClusterRecord, theirs: ClusterRecord | None) -> ClusterRecord:
    """Until a handback has made its RayCluster, nothing has changed owner, and it can be called off."""
    is_made = theirs and theirs.metadata.get("annotations", {}).get(_ORIGIN) == record.uid
    return record if is_made or record.holder == IN_RAYCLUSTER else record.with_state(handback=False)


class HandBack(Step):
    def __init__(self, context: Context, record: ClusterRecord, *, may_restart: bool) -> None:
        self._context = context
        self._client = context.client
        self._record = record
        self._may_restart = may_restart

    def describe(self, kind: DepartingCluster, preview: Preview) -> None:
        record, trial, log = self._record, self._client.dry_run(), kind.context.log
        self._refuse_unfit_cluster()
        if installed_crd(self._client) != "other":
            raise RayOpsError(
                f"RayCluster {record.name} cannot be handed back, since this Kubernetes cluster does not have "
                "KubeRay's CRD. Install KubeRay first."
            )
        try_lease(self._client, record.lease_name)
        raycluster = self._make_raycluster(trial, log)
        if raycluster["spec"].get("suspend") and not record.spec.suspended:
            raise RayOpsError(
                f"A webhook, such as Kueue's, would suspend RayCluster {record.name}, and the operator would delete "
                "its Pods. Tear the cluster down and apply its manifest with kubectl, so that it queues again."
            )
        changing = self._hand_over(trial, raycluster, log, is_trial=True)
        lines = [*map(diff_line, log.to_json()), *(f"~ {title} gets the owner RayCluster" for title in changing)]
        self._context.diff = "\n".join([f"RayCluster {record.name} in namespace {trial.namespace}", *lines, ""])

    def apply(self, kind: DepartingCluster) -> None:
        writer, log = kind.lock(), self._context.log
        if not kind.read():
            return
        before = kind.record
        # Another run may have changed the cluster since the preview.
        self._record = before
        self._context.pods(before.name).refresh()
        self._refuse_unfit_cluster()
        # From here on, neither the keeper nor another run acts beside the operator.
        keeper = {"enabled": False} if before.has_keeper else before.state.keeper
        self._record = write_record(writer, before.with_state(handback=True, keeper=keeper))
        try:
            raycluster = self._make_raycluster(writer, log)
        except ApiError as error:
            if error.status < 500 and not isinstance(error, Conflict) and not before.state.handback:
                write_record(writer, self._record.with_state(handback=False, keeper=before.state.keeper))
            raise
        self._context.pods(before.name).refresh()
        self._hand_over(writer, raycluster, log)

    def _pods(self) -> Snapshot:
        return Snapshot.of(self._record, self._context.pods(self._record.name).pods.values(), {}, self._client.now())

    def _refuse_unfit_cluster(self) -> None:
        record = self._record
        require_whole(record)
        if record.metadata.get("ownerReferences") or record.deleting:
            why = "is being torn down" if record.deleting else "belongs to a RayJob or a RayService"
            raise RayOpsError(f"RayCluster {record.name} {why}. Only a running cluster of its own can be handed back.")
        if record.spec.settings.kueue:
            raise RayOpsError(
                f"RayCluster {record.name} is in Kueue's queue as a Pod group, which KubeRay cannot keep up. Tear the "
                "cluster down and apply its manifest with kubectl, so that it queues again."
            )
        if not record.state.handback:
            self._refuse_unfinished_work()

    def _refuse_unfinished_work(self) -> None:
        """The operator would delete a surplus worker without a drain."""
        record, pods = self._record, self._pods().pods
        wanted = {group.name: group.desired_replicas * group.hosts for group in record.spec.groups}
        for name, members in pods.workers_by_group.items():
            living = [pod for pod in members if not pod.terminating and not pod.dead]
            if len(living) > wanted.get(name, 0) or any(
                pod.drain or pod.uid in record.state.removals for pod in living
            ):
                raise RayOpsError(
                    f"Group {name} of RayCluster {record.name} has workers that are yet to be removed. Run the deploy "
                    "to its end, then hand the cluster back."
                )
        restarting = [pod.name for pod in self._restarting()]
        if restarting and not self._may_restart:
            raise RayOpsError(
                f"Handing RayCluster {record.name} back would restart {listed(restarting)}, since the head's "
                "autoscaler talks to the keeper. Nothing was changed. To go ahead, set allow_head_restart."
            )

    def _restarting(self) -> list[Pod]:
        spec, pods = self._record.spec, self._pods().pods
        if not (spec.settings.autoscaler_via_keeper and pods.head):
            return []
        workers = [pod for pod in pods if not pod.is_head and not pod.terminating]
        return [*(workers if workers_go_with(spec, pods.head) else ()), pods.head]

    def _make_raycluster(self, client: Client, log: ActionLog) -> Json:
        record = self._record
        live = self._client.get(RAY_CLUSTER, record.name)
        if live and record.uid not in (live["metadata"]["uid"], live["metadata"].get("annotations", {}).get(_ORIGIN)):
            raise RayOpsError(
                f"A RayCluster {record.name} exists already, so its operator acts on the same Pods. Stop "
                "whatever has created it, and deploy with adopt: true, which removes it safely. Then hand the cluster "
                "back."
            )
        if live:
            return live
        body = render_raycluster(record.wanted().document, record.spec)
        body["metadata"].setdefault("annotations", {})[_ORIGIN] = record.uid
        path, strict = RAY_CLUSTER.path(client.namespace), {"fieldValidation": "Strict"}
        made = client.request("POST", path, f"RayCluster {record.name}", body, strict)
        log.add("create", RAY_CLUSTER.kind, HANDED_BACK, record.name)
        return made

    def _hand_over(self, client: Client, raycluster: Json, log: ActionLog, *, is_trial: bool = False) -> list[str]:
        """Returns what changes owner. The selectors lose the collection's label before the Pods do."""
        record, restarting = self._record, self._restarting()
        owner = Ref.of(raycluster).as_owner(raycluster["metadata"]["uid"])
        for pod in restarting:
            client.delete(POD, pod.name, pod.uid)
            log.add("delete", "Pod", HANDED_BACK, pod.name, pod.group)
        objects = self._objects()
        for ref, obj in objects.items():
            metadata = {**obj["metadata"], "ownerReferences": owners_after(obj, record.uid, owner)}
            client.update(resource_of(client, ref), _unmarked({**obj, "metadata": metadata}))
            log.add("update", ref.kind, HANDED_BACK, ref.name)
        # Also those that are terminating: the operator hears only of the Pods that it owns.
        pods = list(self._pods().pods)
        marks = {
            "labels": dict.fromkeys((MANAGED_BY, REVISION)),
            "annotations": dict.fromkeys((METADATA_STAMP, HOSTS, CONFIG_NOTE, RAY_VERSION, ROTATIONS, MARKER)),
            "ownerReferences": [owner],
        }
        in_parallel(
            lambda pod: client.patch(POD, pod.name, {"metadata": {**marks, "uid": pod.uid}}),
            pods[:1] if is_trial else pods,
        )
        pods = [pod for pod in pods if pod not in restarting and not pod.terminating]
        for pod in pods:
            log.add("update", "Pod", HANDED_BACK, pod.name, pod.group)
        if record.has_keeper or record.state.keeper:
            write_objects(client, self._context.plan_keeper(client, record.with_state(deleting=True)), log)
        self._drop_record(client, log)
        return [*sorted(f"Pod {pod.name}" for pod in pods), *(f"{ref.kind} {ref.name}" for ref in objects)]

    def _objects(self) -> dict[Ref, Json]:
        """The history, and what only the keeper needs, go with the record."""
        record = self._record
        keepers = (rights_name(record.spec), credential_name(record.name))
        found = read_dependents(self._client, record.uid, record.state.objects)
        is_ours = {ref: obj["metadata"].get("labels", {}).get(MANAGED_BY) == MANAGER for ref, obj in found.items()}
        return {
            ref: obj
            for ref, obj in found.items()
            if not is_ours[ref] or (ref in record.state.objects and ref.name not in keepers)
        }

    def _drop_record(self, client: Client, log: ActionLog) -> None:
        record = self._record
        if record.holder != IN_RAYCLUSTER:
            delete_record(client, record)
            log.add("delete", record.ref.kind, HANDED_BACK, record.ref.name)
            return
        ours = dict.fromkeys(key for key in record.metadata["annotations"] if key.startswith(f"{MANAGER}/"))
        # The manifest's own may be stored with placeholders.
        labels, annotations = (record.document["metadata"].get(key, {}) for key in ("labels", "annotations"))
        labels = {**labels, RECORD_LABEL: None, STATE_LABEL: None}
        metadata = {"uid": record.uid, "labels": labels, "annotations": {**annotations, **ours}}
        spec = render_raycluster(record.wanted().document, record.spec)["spec"]
        client.patch(RAY_CLUSTER, record.name, {"metadata": metadata, "spec": spec})
        forget_withheld(client, record)
        forget_history(client, record)
        log.add("update", RAY_CLUSTER.kind, HANDED_BACK, record.name)


class OperatorStart:
    """Waits for a sign that an operator looks after the RayCluster."""

    def __init__(self, client: Client, name: str, timeout: float) -> None:
        self._client = client
        self._name = name
        self._timeout = min(timeout, _OPERATOR_SECONDS)
        self._deadline = time.monotonic() + self._timeout

    def run_pass(self) -> Wait | None:
        if (self._client.get(RAY_CLUSTER, self._name) or {}).get("status"):
            return None
        if time.monotonic() < self._deadline:
            return Wait(0.5, f"{self._name}: waiting for KubeRay's operator")
        raise RayOpsError(
            f"RayCluster {self._name} is handed back and its Pods run on, but no operator has given it a status within "
            f"{self._timeout:.0f} s. Check that KubeRay watches namespace {self._client.namespace}, and read the "
            f"Events in `kubectl describe raycluster {self._name}`. A deploy with adopt: true takes it over again."
        )


def _unmarked(value: Any) -> Any:
    """Without the collection's label, wherever it stands: the operator's Pods lack it."""
    if isinstance(value, list):
        return list(map(_unmarked, value))
    if not isinstance(value, dict):
        return value
    ours = (MANAGED_BY, MANAGER)
    return {key: _unmarked(item) for key, item in value.items() if (key, item) != ours and key != FIELDS}
