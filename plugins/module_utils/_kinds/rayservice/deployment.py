"""A RayService's run. Every step may be repeated, so the next run finishes an interrupted one."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from ..._common.clock import timestamp
from ..._common.errors import RayOpsError
from ..._ray.pods import Pod
from ..._reconcile.cursor import Superseded
from ..._render.service_endpoints import render_stable_services, stable_service_names
from ..._store.workload import Workload
from ..raycluster.report import read_clusters
from .applications import Applications
from .begin import ServiceRequest, begin_service
from .observe import own_clusters
from .roster import Roster, deletion_delay
from .run import ServiceRun
from .target import Target, target_of

_TICK = 1.0
#: How long spare workers get to start, so that the status that a run leaves is not out of date at once.
_SETTLE_SECONDS = 20.0


class ServiceDeployment:
    def __init__(self, run: ServiceRun, request: ServiceRequest) -> None:
        self._run = run
        self._request = request

    def converge(self) -> Workload | None:
        """The service as the run leaves it, or None if the slice ends first."""
        run = self._run
        workload = run.current() if run.cursor.uid else begin_service(run, self._request)
        if self._request.check_mode:
            return workload
        serving = [self._remove_due, self._build, self._serve, self._switch, self._retire, self._settle, self._refresh]
        try:
            finished = self._take_steps([self._withdraw, self._retire] if workload.spec.get("suspend") else serving)
        except Superseded:
            raise
        except RayOpsError as error:
            with contextlib.suppress(RayOpsError):
                workload = self._store_status()
            roster = Roster.of(workload)
            if roster.active and roster.pending:
                raise RayOpsError(
                    f"{error}\nTraffic stays on RayCluster {roster.active}. {roster.pending} is kept to be looked at, "
                    "until a run no longer needs it."
                ) from error
            raise
        return self._store_status() if finished else None

    def _take_steps(self, steps: list[Callable[[], bool]]) -> bool:
        cursor = self._run.cursor
        for position in range(cursor.extra.get("step", 0), len(steps)):
            if cursor.extra.get("step") != position:
                cursor.extra.update(step=position, step_began=time.time())
                cursor.deadline = time.time() + self._run.options.timeout
            if not steps[position]():
                return False
        return True

    def _target(self, workload: Workload) -> Target:
        return target_of(workload, own_clusters(self._run.client, workload))

    def _remove_due(self) -> bool:
        """Before a build, which may need their quota."""
        return self._run.remove_clusters(Roster.of(self._run.current()).due(time.time()))

    def _build(self) -> bool:
        workload = self._run.current()
        if Roster.of(workload).pending:
            # So that the status shows the upgrade while it goes on.
            workload = workload if self._run.cursor.extra.get("announced") else self._store_status()
            self._run.cursor.extra["announced"] = True
        return self._run.converge_target(workload, self._target(workload), self._request.others)

    def _serve(self) -> bool:
        workload = self._run.current()
        wait = self._request.wait or bool(Roster.of(workload).pending)
        return Applications(self._run, self._target(workload)).converge(wait=wait)

    def _switch(self) -> bool:
        run, workload = self._run, self._run.current()
        target, names = self._target(workload), stable_service_names(workload.document)
        run.sync_services(
            workload, render_stable_services(workload.document, target.spec()), workload.state["services"]
        )
        if Roster.of(workload).pending:
            run.progress.note(f"{workload.name}: {names[-1]} now leads to {target.name}")

        def promote(live: Workload) -> Workload:
            roster = Roster.of(live).promoting(target.name, time.time(), deletion_delay(live))
            return roster.into(live).with_state(services=names)

        run.update(promote)
        return True

    def _withdraw(self) -> bool:
        workload = self._run.current()
        self._run.sync_services(workload, (), workload.state["services"])
        return True

    def _retire(self) -> bool:
        run = self._run
        while True:
            if not self._remove_due():
                return False
            retired = Roster.of(run.current()).retired
            if not retired:
                return True
            if not self._request.wait:
                run.cursor.notes += [
                    f"RayCluster {name} takes no new traffic. The first run after {timestamp(due)} removes it."
                    for name, due in sorted(retired.items())
                ]
                return True
            due, name = min((due, name) for name, due in retired.items())
            run.progress.note(f"{name}: finishing its requests until {timestamp(due)}")
            if run.progress.slice_is_over():
                return False
            time.sleep(min(max(due - time.time(), 0), _TICK))

    def _settle(self) -> bool:
        run = self._run
        if not self._request.wait or not run.log.to_json():
            return True
        name = Roster.of(run.current()).active
        while time.time() < run.cursor.extra["step_began"] + min(_SETTLE_SECONDS, run.options.timeout):
            if not any(_is_starting(pod) for snapshot in read_clusters(run.client, name) for pod in snapshot.pods):
                break
            run.progress.note(f"{name}: serving; spare workers are starting")
            if run.progress.slice_is_over():
                return False
            time.sleep(_TICK)
        return True

    def _refresh(self) -> bool:
        """Workers have turned Ready since the cluster's own status was stored."""
        if not self._run.log.to_json():
            return True
        workload = self._run.current()
        return self._run.converge_target(workload, self._target(workload), None)

    def _store_status(self) -> Workload:
        return self._run.update(lambda workload: self._run.observer.with_status(workload, acted=True))


def _is_starting(pod: Pod) -> bool:
    return pod.phase == "Pending" and not pod.unschedulable and not pod.terminating
