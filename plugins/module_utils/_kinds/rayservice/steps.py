"""A RayService's own steps, which speak to Serve and guard the traffic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..._common.objects import Json
from ..._diagnose.diagnoser import Stuck
from ..._engine.context import Wait
from ..._engine.step import Preview, Step
from ..._kube.client import Client
from ..._kube.resources import POD, SERVICE
from ..._manifest.raycluster.model import HEAD_GROUP
from ..._ray.nodes import RayUnreachable
from ..._ray.pods import Pod, read_pod
from ..._ray.serve import put_config
from ..._ray.serve_state import complaints, config_id
from ..._render.labels import SERVE
from ..raycluster.kueue.waiting import describe_queue, time_the_queue
from .status import ClusterView

if TYPE_CHECKING:
    from .kind import ServiceKind

#: In `actions`: a kind, and a reason.
SERVE_CONFIG, SERVE_LABEL = "ServeConfig", "serve label"
#: On the serve Service: the last cluster that it was seen not to select, before that was removed.
_REMOVED = "rayops.k8s/removed"
_TICK = 1.0
#: A head that restarts loses the config, so it may have to be sent again; but not for ever.
_MOST_SENDS = 3
_SPARE_WORKERS_SECONDS = 20.0


@dataclass(frozen=True)
class SendConfig(Step):
    cluster: str
    view: ClusterView | None
    config: Json
    reason: str

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        kind.context.log.add("update", SERVE_CONFIG, self.reason, self.cluster)

    def apply(self, kind: ServiceKind) -> Wait | None:
        view, head = self.view, self.view.snapshot.pods.head if self.view else None
        if not (view and head):
            return Wait()
        kind.lock()
        sent = self.cluster, config_id(self.config)
        if kind.sends[sent] == _MOST_SENDS:
            del kind.sends[sent]
            raise Stuck(
                f"Serve on RayCluster {self.cluster} has lost its config {_MOST_SENDS} times in this run. "
                "Find what else deploys to it or restarts its head, then run again."
            )
        try:
            put_config(kind.observer.dashboard(view, head), self.config, kind.observer.hider(kind.record, view))
        except RayUnreachable as error:
            return AwaitServe(self.cluster, view, f"the config is not sent: {error}").apply(kind)
        kind.sends[sent] += 1
        kind.may_retry &= self.cluster != kind.record.state.target
        kind.context.log.add("update", SERVE_CONFIG, self.reason, self.cluster)
        return None


def label_pod(kind: ServiceKind, writer: Client, pod: Pod, labels: Json) -> None:
    if patched := writer.patch(POD, pod.name, {"metadata": {"uid": pod.uid, "labels": labels}}):
        kind.context.pods(pod.cluster).pods[pod.uid] = read_pod(patched)


@dataclass(frozen=True)
class LabelHead(Step):
    """Puts the head behind the serve Service, or takes it out."""

    head: Pod | None
    serves: bool

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        kind.context.log.add("update", "Pod", SERVE_LABEL, self.head.name if self.head else "", HEAD_GROUP)

    def apply(self, kind: ServiceKind) -> None:
        if head := self.head:
            label_pod(kind, kind.lock(), head, {SERVE: str(self.serves).lower()})
            kind.context.log.add("update", "Pod", SERVE_LABEL, head.name, HEAD_GROUP)


@dataclass(frozen=True)
class AwaitServe(Step):
    """Fails once it is clear that the cluster will not serve."""

    cluster: str
    view: ClusterView | None
    missing: str

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        if self.view and not self.view.serve:
            kind.context.notes.append(f"Serve's part of this plan is a guess, because {self.view.silence}.")

    def apply(self, kind: ServiceKind) -> Wait:
        view, line = self.view, f"{self.cluster}: {self.missing}"
        if not view:
            if kind.lasted(kind.serve_clock) > kind.serve_timeout:
                raise Stuck(f"RayCluster {self.cluster} has been removed. Deploy the service's manifest again.")
            return Wait(_TICK, line)
        # What fails from here on has failed in this run.
        kind.may_retry &= not view.serve
        starting = [pod for pod in view.snapshot.pods if not (pod.ray_running or pod.terminating)]
        if time_the_queue(kind.context.queue_clock, starting, view.snapshot.now)[1]:
            # Serve may need those workers for its replicas.
            kind.ended(kind.serve_clock)
            why = describe_queue(kind.queue_reasons.added_to(starting))
            return Wait(_TICK, f"{line}. {why}", why)
        self._check_on(kind, view)
        return Wait(_TICK, line)

    def _check_on(self, kind: ServiceKind, view: ClusterView) -> None:
        pods, diagnoser, timeout = view.snapshot.pods, kind.diagnoser(self.cluster), kind.serve_timeout
        # A worker that runs Ray is unready by design until it has a replica.
        troubled = [pod for pod in pods if not (pod.ready or pod.terminating) and (pod.is_head or not pod.ray_running)]
        diagnoser.fail_if_hopeless(pods, troubled)
        if kind.lasted(kind.serve_clock) <= timeout:
            return
        said = complaints(view.serve.applications) if view.serve else []
        outcome = f"RayCluster {self.cluster} does not serve after {timeout:.0f} s: {self.missing}."
        advice = str(diagnoser.explain(troubled, "lacks Pods")) if troubled else "Correct that, or raise wait_timeout."
        trial = kind.record.trial
        if trial and trial.cluster == self.cluster and 0 < trial.rung.new < 100:
            advice += (
                f" At {trial.rung.new:.0f}% of its size it needs room for a replica of each deployment: see max_surge."
            )
        raise Stuck("\n".join([outcome, *said, advice]))


@dataclass(frozen=True)
class AwaitAWhile(Step):
    seconds: float
    line: str

    def apply(self, kind: ServiceKind) -> Wait | None:
        return Wait(_TICK, self.line) if kind.lasted(f"{self.line} {kind.serve_clock}") < self.seconds else None


@dataclass(frozen=True)
class AwaitSpareWorkers(Step):
    """For a short while, so that the status that a run leaves is not out of date at once."""

    cluster: str

    def apply(self, kind: ServiceKind) -> Wait | None:
        waits = kind.context.log.to_json() and kind.lasted("spare") < min(_SPARE_WORKERS_SECONDS, kind.terms.timeout)
        return Wait(_TICK, f"{self.cluster}: serving; spare workers are starting") if waits else None


@dataclass(frozen=True)
class PinSelector(Step):
    """Before a cluster is removed. It fails if the traffic has moved, and fails any move that is still on its way."""

    #: As it was observed, selecting another cluster.
    serve_service: Json
    cluster: str

    def apply(self, kind: ServiceKind) -> None:
        metadata = self.serve_service["metadata"]
        patch = {"resourceVersion": metadata["resourceVersion"], "annotations": {_REMOVED: self.cluster}}
        kind.lock().patch(SERVICE, metadata["name"], {"metadata": patch})
