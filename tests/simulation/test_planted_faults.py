"""For each invariant, one line of the product is broken, and the random lives have to find that."""

import contextlib
import functools
import inspect
from types import CodeType
from typing import NamedTuple

import pytest

from tests.simulation.invariants import INVARIANTS
from tests.simulation.lives import theme_of
from tests.simulation.machine.product import product
from tests.simulation.seeds import lived

pytestmark = pytest.mark.slow

_MOST_SEEDS = 2000


class Fault(NamedTuple):
    #: Of the lives that can show it.
    theme: str
    #: Not one whose results the simulation remembers, which would outlast the fault.
    function: str
    right: str
    wrong: str


FAULTS = {
    "an_attempt_is_submitted_at_most_once": Fault(
        "job", "_kinds.rayjob.recovery:retries", "0) < job.spec", "0) <= job.spec"
    ),
    "a_stopped_job_does_not_run": Fault(
        "shared_cluster",
        "_kinds.rayjob.plan:JobPlanner._stop",
        "if view.runs or may_run or attempt.state.stopping",
        "if may_run",
    ),
    "a_reported_outcome_is_rays": Fault(
        "job", "_kinds.rayjob.status:as_ray_has_it", "if not report:", "if not report or not view.runs:"
    ),
    "a_tick_starts_at_most_one_job": Fault(
        "cron", "_kinds.raycronjob.plan:_fire", "if active and cron.concurrency", "if active[1:] and cron.concurrency"
    ),
    "a_schedule_never_sticks": Fault(
        "cron", "_kinds.raycronjob.plan:is_active", "not rules.is_finished(job)", "rules.phase(job) != rules.COMPLETE"
    ),
    "the_serve_service_selects_what_serves": Fault(
        "service", "_kinds.rayservice.plan:ServicePlanner._deploy", "(self._terms.wait or is_new)", "not is_new"
    ),
    "a_release_loses_no_request": Fault(
        "service",
        "_kinds.rayservice.release.traffic:route",
        "[head_service, old_service]",
        "[head_service, _selecting(old_service, trial.cluster)]",
    ),
    "a_failing_version_does_not_stay": Fault(
        "service", "_kinds.rayservice.release.analysis:complaint", "< analysis.min_requests:", "> 0:"
    ),
    "a_failed_operation_never_goes_on": Fault(
        "service",
        "_kinds.rayservice.plan:ServicePlanner.plan",
        "if has_failed:",
        "if has_failed and serving.rights.converges:",
    ),
    "no_cluster_with_work_is_suspended": Fault(
        "shared_cluster",
        "_kinds.raycluster.steps.idle:IdleWatch._jobs_if_idle",
        "if ray.activity.busy_with",
        "if False",
    ),
    "no_task_is_lost": Fault(
        "cluster", "_kinds.raycluster.plan.removal:Remover.retire", "not (drains or held):", "not drains:"
    ),
    "incidents_are_the_losses": Fault(
        "cluster", "_kinds.raycluster.incidents.roll_call:dismissing", "if name not in going", "if going"
    ),
    "everything_converges": Fault(
        "cluster", "_keeper.keep:Keep.apply", "if record.deleting:", "if record.deleting or record.generation > 1:"
    ),
    "nothing_is_orphaned": Fault(
        "job", "_keeper.assign:plan_assignment", '[ref.as_owner(live["metadata"]["uid"])] if live else []', "[]"
    ),
    "then_nothing_is_written": Fault(
        "service", "_engine.kind:Kind.store", "if record == self.record:", "if record == self.record and self.claims:"
    ),
    "a_preview_equals_its_run": Fault("job", "_kinds.owner.assign:Assign.describe", "log.add_object(change)", "pass"),
    "an_approved_run_does_no_more_than_its_preview": Fault(
        "cluster", "_engine.plan:RunPlan.check", "not beyond and not is_other_request", "not is_other_request"
    ),
    "no_error_is_unexpected": Fault("job", "_kinds.rayjob.status:stopped", 'stopping["reason"]', 'stopping["cause"]'),
}


@contextlib.contextmanager
def planted(fault):
    """Gives the function the code that it has with that text in its place."""
    path, _, name = fault.function.partition(":")
    function = functools.reduce(getattr, name.split("."), product(path))
    whole, source = inspect.getsource(product(path)), inspect.getsource(function)
    assert source.count(fault.right) == 1, f"{fault.function} has changed. Plant the fault anew."
    code = compile(whole.replace(source, source.replace(fault.right, fault.wrong)), path, "exec")
    for part in name.split("."):
        code = next(one for one in code.co_consts if isinstance(one, CodeType) and one.co_name == part)
    original, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = original


@pytest.mark.parametrize("invariant", INVARIANTS, ids=lambda invariant: invariant.__name__)
def test_a_planted_fault_is_caught(invariant):
    fault = FAULTS[invariant.__name__]

    def breaks(seed):
        with lived(seed) as world:
            return any(invariant(world))

    with planted(fault):
        seed = next((seed for seed in range(_MOST_SEEDS) if theme_of(seed) == fault.theme and breaks(seed)), None)
    assert seed is not None, "No life has shown it"
    assert not breaks(seed)
    print(f"Seed {seed} has shown it")
