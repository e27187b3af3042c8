"""Removes a RayService: its clusters, its Services, and the record last, so that a rerun can finish."""

from __future__ import annotations

import dataclasses

from ..._reconcile.actions import ActionLog
from ..._store.workload import Workload
from ..raycluster.describe import describe_action
from .roster import Roster
from .run import ServiceRun


def tear_down_service(run: ServiceRun, *, check_mode: bool) -> bool:
    """False if the slice ends first."""
    workload = run.read()
    if not workload or workload.uid != (run.cursor.uid or workload.uid):
        return True
    if not run.cursor.uid:
        _preview(run, workload, run.log if check_mode else ActionLog())
        if check_mode:
            return True
        run.adopt(workload)
        workload = run.update(_marked)
        run.adopt(workload)
    if not all(run.remove_cluster(workload, name) for name in Roster.of(workload).names):
        return False
    run.remove_record(workload, workload.state.get("services", ()))
    return True


def _marked(workload: Workload) -> Workload:
    """The new generation stops any deploy that is still under way."""
    if workload.state.get("deleting"):
        return workload
    return dataclasses.replace(workload, generation=workload.generation + 1).with_state(deleting=True)


def _preview(run: ServiceRun, workload: Workload, foreseen: ActionLog) -> None:
    for name in Roster.of(workload).names:
        run.remove_cluster(workload, name, preview_in=foreseen)
    run.remove_record(workload, workload.state.get("services", ()), preview_in=foreseen)
    lines = [f"- {describe_action(action)}" for action in foreseen.to_json()]
    run.cursor.diff = "\n".join([f"RayService {workload.name} in namespace {run.client.namespace}", *lines, ""])
    if workload.state.get("others"):
        left = ", ".join(workload.state["others"])
        run.cursor.notes.append(f"Left in place, since the service does not own them: {left}.")
