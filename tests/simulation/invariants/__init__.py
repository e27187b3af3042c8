"""What has to hold in every world once it has settled. Each function yields the ways in which it does not."""

from tests.simulation.invariants import approvals, clusters, incidents, jobs, rest, services, tasks

INVARIANTS = (
    jobs.an_attempt_is_submitted_at_most_once,
    jobs.a_stopped_job_does_not_run,
    jobs.a_reported_outcome_is_rays,
    jobs.a_tick_starts_at_most_one_job,
    jobs.a_schedule_never_sticks,
    services.the_serve_service_selects_what_serves,
    services.a_release_loses_no_request,
    services.a_failing_version_does_not_stay,
    tasks.a_failed_operation_never_goes_on,
    clusters.no_cluster_with_work_is_suspended,
    clusters.no_task_is_lost,
    incidents.incidents_are_the_losses,
    rest.everything_converges,
    rest.nothing_is_orphaned,
    rest.then_nothing_is_written,
    tasks.a_preview_equals_its_run,
    approvals.an_approved_run_does_no_more_than_its_preview,
    tasks.no_error_is_unexpected,
)


def violations(world):
    """By the name of each invariant that is broken, the first way."""
    found = {invariant.__name__: next(invariant(world), None) for invariant in INVARIANTS}
    return {name: how for name, how in found.items() if how}
