"""Sends a cluster its Serve config, and waits until the cluster can take traffic."""

from __future__ import annotations

import dataclasses
import time

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._diagnose.diagnoser import Diagnoser, Stuck
from ..._kube.resources import POD
from ..._manifest.raycluster.model import HEAD_GROUP
from ..._ray.nodes import RayUnreachable
from ..._ray.pods import Pod
from ..._ray.serve import put_config
from ..._ray.serve_state import (
    DEPLOY_FAILED,
    ServeState,
    complaints,
    config_id,
    has_config,
    head_takes_traffic,
    obstacle,
)
from ..._render.labels import SERVE
from ..._store.workload import Workload
from ..raycluster import model
from .roster import Roster
from .run import ServiceRun
from .status import ClusterView
from .target import Target

#: In `actions`: a kind, and two reasons.
SERVE_CONFIG, SERVE_LABEL, RETRY = "ServeConfig", "serve label", "deploy failed"

_TICK = 1.0
#: A head that restarts loses the config, so a run may have to send it again; but not for ever.
_MOST_SENDS = 3


def reason_to_send(serve: ServeState, config: Json, last_sent: str | None, *, may_retry: bool) -> str:
    """Empty if the config must not be sent: that would cancel a build and start it again."""
    if not has_config(serve, config, last_sent):
        return model.CHANGED if serve.applications else model.MISSING
    return RETRY if may_retry and serve.with_status(DEPLOY_FAILED) else ""


class Applications:
    def __init__(self, run: ServiceRun, target: Target) -> None:
        self._run = run
        self._target = target
        self._carried: Json = run.cursor.extra.setdefault("serve", {"sends": 0, "seen": False})
        self._diagnoser = Diagnoser(run.client, f"RayCluster {target.name}", run.cursor.troubles_since)

    def converge(self, *, wait: bool) -> bool:
        """False if the slice ends first. Without `wait`, it is enough that Serve has the config."""
        run, name = self._run, self._target.name
        while True:
            workload = run.current()
            view = run.observer.view(workload, name, strict=True)
            if not view:
                raise RayOpsError(f"RayCluster {name} was removed while this run waited for it. Run again.")
            is_applied, waiting_for = self._step(workload, view)
            if not waiting_for:
                return True
            if is_applied and not wait:
                run.cursor.notes.append(f"Not waited for: {waiting_for}. The next run waits, and stores the outcome.")
                return True
            run.progress.note(f"{name}: {waiting_for}")
            self._check_on(view, waiting_for)
            if run.progress.slice_is_over():
                return False
            time.sleep(_TICK)

    def _step(self, workload: Workload, view: ClusterView) -> tuple[bool, str]:
        """Whether Serve has the config, and what is still missing."""
        serve, pods, target = view.serve, view.snapshot.pods, self._target
        if not serve or not pods.head:
            return False, f"Serve cannot be asked: {view.silence}"
        last_sent = Roster.of(workload).sent.get(target.name)
        reason = reason_to_send(serve, target.config, last_sent, may_retry=not self._carried["seen"])
        self._carried["seen"] = True
        if reason:
            try:
                self._send(workload, view, pods.head, reason)
            except RayUnreachable as error:
                return False, f"the config is not sent: {error}"
            return False, "sent the Serve config"
        if serve.with_status(DEPLOY_FAILED):
            said = complaints(serve.applications)
            raise Stuck("\n".join([f"Serve failed on RayCluster {target.name}.", *said, "Correct that and run again."]))
        excluded = bool(workload.spec.get("excludeHeadPodFromServeSvc"))
        serves = head_takes_traffic(serve, pods, excluded=excluded, does_now=view.head_serves)
        if serves != view.head_serves:
            patch = {"metadata": {"uid": pods.head.uid, "labels": {SERVE: str(serves).lower()}}}
            self._run.client.patch(POD, pods.head.name, patch)
            self._run.log.add("update", "Pod", SERVE_LABEL, pods.head.name, HEAD_GROUP)
        return True, obstacle(serve, pods, target.config, head_excluded=excluded)

    def _send(self, workload: Workload, view: ClusterView, head: Pod, reason: str) -> None:
        run, name, config = self._run, self._target.name, self._target.config
        if self._carried["sends"] == _MOST_SENDS:
            raise Stuck(
                f"Serve on RayCluster {name} has lost its config {_MOST_SENDS} times in this run. "
                "Find what else deploys to it or restarts its head, then run again."
            )
        put_config(run.observer.dashboard(view, head), config, run.observer.hider(workload, view))
        self._carried["sends"] += 1
        run.log.add("update", SERVE_CONFIG, reason, name)
        run.update_roster(lambda roster: dataclasses.replace(roster, sent={**roster.sent, name: config_id(config)}))

    def _check_on(self, view: ClusterView, waiting_for: str) -> None:
        pods = view.snapshot.pods
        # A worker that runs Ray is unready by design until it has a replica.
        troubled = [pod for pod in pods if not (pod.ready or pod.terminating) and (pod.is_head or not pod.ray_running)]
        self._diagnoser.fail_if_hopeless(pods, troubled)
        if time.time() <= self._run.cursor.deadline:
            return
        said = complaints(view.serve.applications) if view.serve else []
        lines = [
            f"RayCluster {self._target.name} does not serve after {self._run.options.timeout:.0f} s: {waiting_for}."
        ]
        advice = (
            str(self._diagnoser.explain(troubled, "lacks Pods")) if troubled else "Correct that, or raise wait_timeout."
        )
        raise Stuck("\n".join([*lines, *said, advice]))
