"""The passes over a RayService, and the steps that speak to Serve."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator

from ..._common.errors import RayOpsError
from ..._diagnose.diagnoser import Diagnoser, Stuck
from ..._diagnose.queue_reasons import QueueReasons
from ..._engine.context import Context, Superseded, Wait, read_again
from ..._kube.resources import POD
from ..._manifest.raycluster.model import HEAD_GROUP
from ..._manifest.rayservice.spec import CLUSTER_CONFIG
from ..._ray.nodes import RayUnreachable
from ..._ray.pods import read_pod
from ..._ray.serve import put_config
from ..._ray.serve_state import complaints
from ..._render.labels import SERVE
from ..._store.rayservice import ServiceRecord
from ..owner.paths import nested_at
from ..owner.reconcile import OwnerReconciler
from ..owner.steps import DeployCluster, Step
from ..raycluster.kueue.waiting import describe_queue, time_the_queue
from .observe import ServiceObserver, own_clusters
from .plan import AwaitServe, AwaitSpareWorkers, LabelHead, SendConfig, ServicePlanner, ServicePolicy
from .status import ClusterView

#: In `actions`: a kind, and a reason.
SERVE_CONFIG, SERVE_LABEL = "ServeConfig", "serve label"

_TICK = 1.0
#: A head that restarts loses the config, so it may have to be sent again; but not for ever.
_MOST_SENDS = 3
_SPARE_WORKERS_SECONDS = 20.0


class ServiceReconciler(OwnerReconciler[ServiceRecord]):
    policy: ServicePolicy

    def __init__(self, context: Context, service: ServiceRecord, policy: ServicePolicy) -> None:
        super().__init__(context, service, policy)
        self._observer = ServiceObserver(context)
        self._diagnoser: Diagnoser | None = None
        self._reasons = QueueReasons(context.client)
        self._sends = 0

    def reconcile(self, record: ServiceRecord) -> Wait | None:
        try:
            wait = super().reconcile(record)
        except RayOpsError as error:
            if error.patience or isinstance(error, Superseded) or self.record.deleting:
                raise
            raise self._failure(error) from error
        if not wait:
            self._sends = 0
        return wait

    def plan(self) -> Iterator[Step]:
        service = self.record
        clusters = {} if service.deleting else own_clusters(self.client, service)
        views = self._observer.views(service, clusters)
        return ServicePlanner(clusters, views, self.policy, self.client.now()).plan(service)

    def take(self, step: Step) -> Wait | None:
        if isinstance(step, DeployCluster):
            with nested_at(CLUSTER_CONFIG, self.context.warnings):
                return super().take(step)
        if isinstance(step, SendConfig):
            return self._send(step)
        if isinstance(step, LabelHead):
            self._label(step)
            return None
        if isinstance(step, AwaitServe):
            return self._await_serve(step.cluster, step.view, step.missing)
        if isinstance(step, AwaitSpareWorkers):
            waits = self.context.log.to_json() and self._lasted("spare") < min(
                _SPARE_WORKERS_SECONDS, self.policy.timeout
            )
            return Wait(_TICK, f"{step.cluster}: serving; spare workers are starting") if waits else None
        return super().take(step)

    def _failure(self, error: RayOpsError) -> RayOpsError:
        with contextlib.suppress(RayOpsError):
            self.record = read_again(self.client, self.record)
            self.store(self._observer.with_status(self.record, acted=True))
        state = self.record.state
        if not (state.active and state.pending):
            return error
        return RayOpsError(
            f"{error}\nTraffic stays on RayCluster {state.active}. {state.pending} is kept to be looked at, "
            "until a run no longer needs it."
        )

    def _send(self, step: SendConfig) -> Wait | None:
        head = step.view.snapshot.pods.head if step.view else None
        if step.view and head and not self.previews:
            if self._sends == _MOST_SENDS:
                self._sends = 0
                raise Stuck(
                    f"Serve on RayCluster {step.cluster} has lost its config {_MOST_SENDS} times in this run. "
                    "Find what else deploys to it or restarts its head, then run again."
                )
            dashboard, hide = self._observer.dashboard(step.view, head), self._observer.hider(self.record, step.view)
            try:
                put_config(dashboard, step.config, hide)
            except RayUnreachable as error:
                return self._await_serve(step.cluster, step.view, f"the config is not sent: {error}")
            self._sends, self.policy = self._sends + 1, dataclasses.replace(self.policy, retries=False)
        self.context.log.add("update", SERVE_CONFIG, step.reason, step.cluster)
        return None

    def _label(self, step: LabelHead) -> None:
        head = step.head
        if head and not self.previews:
            patch = {"metadata": {"uid": head.uid, "labels": {SERVE: str(step.serves).lower()}}}
            patched = self.client.patch(POD, head.name, patch)
            if patched:
                self.context.pods(head.cluster).pods[head.uid] = read_pod(patched)
        self.context.log.add("update", "Pod", SERVE_LABEL, head.name if head else "", HEAD_GROUP)

    def _await_serve(self, name: str, view: ClusterView | None, missing: str) -> Wait:
        if view and view.serve:
            # What fails from here on has failed in this run.
            self.policy = dataclasses.replace(self.policy, retries=False)
        if view and self.previews and not view.serve:
            self.context.notes.append(f"Serve's part of this plan is a guess, because {view.silence}.")
        elif view and self.policy.attended and not self.previews:
            starting = [pod for pod in view.snapshot.pods if not (pod.ray_running or pod.terminating)]
            if time_the_queue(self.context.queue_clock, starting, view.snapshot.now)[1]:
                # Serve may need those workers for its replicas.
                self._since.pop("serve", None)
                why = describe_queue(self._reasons.added_to(starting))
                return Wait(_TICK, f"{name}: {missing}. {why}", why)
            self._check_on(name, view, missing)
        return Wait(_TICK, f"{name}: {missing}")

    def _check_on(self, name: str, view: ClusterView, missing: str) -> None:
        pods = view.snapshot.pods
        self._diagnoser = self._diagnoser or Diagnoser(self.client, f"RayCluster {name}")
        # A worker that runs Ray is unready by design until it has a replica.
        troubled = [pod for pod in pods if not (pod.ready or pod.terminating) and (pod.is_head or not pod.ray_running)]
        self._diagnoser.fail_if_hopeless(pods, troubled)
        if self._lasted("serve") <= self.policy.timeout:
            return
        said = complaints(view.serve.applications) if view.serve else []
        outcome = f"RayCluster {name} does not serve after {self.policy.timeout:.0f} s: {missing}."
        advice = (
            str(self._diagnoser.explain(troubled, "lacks Pods")) if troubled else "Correct that, or raise wait_timeout."
        )
        raise Stuck("\n".join([outcome, *said, advice]))
