"""Jobs and cron jobs."""

import itertools
from collections import Counter, defaultdict

from tests.simulation.cluster.kubelet import MISSING
from tests.simulation.invariants.past import deadline, is_calm, other_runs, versions, was_lost
from tests.simulation.machine.scheduler import EPOCH

#: A submission may be on its way when a stop is stored. Its sender then has this long to take it back.
_STOP_SECONDS = 5
#: From a tick to the submission of its job.
_START_SECONDS = 50
#: What a tick may still find in its way: a job that was started a minute ago, or whose cluster has yet to fail.
_CLEAR_SECONDS = 120
_LIVE = ("Initializing", "Running")


def an_attempt_is_submitted_at_most_once(world):
    for mark, count in Counter(one.mark for one in world.ray.jobs).items():
        if count > 1:
            yield f"{mark} was submitted {count} times"
    # Nor may attempts multiply: each start by a task has its backoffLimit, and a recovery only for a loss.
    marks, submitted = defaultdict(set), {one.mark for one in world.ray.jobs}
    for _, _, job in versions(world, "rayjob"):
        if job and job.mark in submitted and job.phase == "Initializing":
            start = (job.uid, job.generation, job.state.get("restarts"))
            marks[start].add(job.mark)
            recoveries = min(job.state.get("recovery", {}).get("max_recoveries", 0), len(world.losses))
            if len(marks[start]) > 1 + job.spec.get("backoffLimit", 0) + recoveries:
                yield f"{sorted(marks[start])} all ran, which is beyond the backoffLimit"


def a_stopped_job_does_not_run(world):
    """Nor one that was suspended, replaced or removed, or that is said to have ended."""
    given_up = {}
    for change, before, after in versions(world, "rayjob"):
        for mark in _live_marks(before) - _live_marks(after):
            given_up[mark] = change.time
    for one in world.ray.jobs:
        if one.mark not in given_up:
            continue
        since = max(given_up[one.mark], one.time)
        is_sender_gone = any(u.actor is one.actor and u.end >= one.time for u in world.upsets) and one.actor.is_dead
        if one.time > given_up[one.mark] and is_sender_gone and not _has_result(world, one.actor):
            continue
        if min(one.end, world.now) > deadline(world, since, _STOP_SECONDS):
            yield f"{one.mark} was given up at {given_up[one.mark]:.3f}, and ran from {one.time:.3f} to {one.end:.3f}"


def _has_result(world, actor):
    return any(run.actor is actor and run.result for run in world.runs)


def _live_marks(job):
    if not job:
        return set()
    previous = job.state.get("previous", {}).get("attempt")
    return {f"{job.name}/{previous}"} if previous else {job.mark} if job.phase in _LIVE else set()


def a_reported_outcome_is_rays(world):
    in_ray = {one.mark: one for one in world.ray.jobs}
    for change, before, job in versions(world, "rayjob"):
        if job and job.phase in ("Complete", "Failed", "Retrying") and (not before or before.phase != job.phase):
            yield from _check_stored(world, change.time, job, in_ray.get(job.mark))
    for run in world.runs:
        waits = run.module == "ray_job" and run.options.get("wait", True) and "state" not in run.options
        if waits and run.result and not run.is_preview and not other_runs(world, run):
            yield from _check_returned(world, run)


def _check_stored(world, time, job, one):
    said, truth = job.status.get("jobStatus"), one.job.status if one and one.end <= time else None
    if said in ("SUCCEEDED", "FAILED") and said != truth:
        yield f"{job.mark} is stored as {said}, and Ray has {truth}"
    elif said != "SUCCEEDED" == truth and not was_lost(world, one.head.cluster, one.time, time):
        removed = [
            run for run in world.runs if run.record == f"{one.head.cluster}-raycluster" and "state" in run.options
        ]
        if not removed and not job.state.get("stopping"):
            yield f"{job.mark} has succeeded, and is stored as {job.phase}: {job.status.get('message')}"


def _check_returned(world, run):
    own = [one for one in world.ray.jobs if f"{one.name}-rayjob" == run.record and one.time < run.end]
    has_succeeded = bool(own) and own[-1].job.status == "SUCCEEDED" and own[-1].end <= run.end
    if run.has_succeeded and run.result["job"]["status"].get("jobStatus") == "SUCCEEDED" and not has_succeeded:
        yield f"{run.actor.name} reports a success that Ray has not seen"
    if run.has_failed and has_succeeded and own[-1].time > run.start and is_calm(world, run.start, run.end):
        yield f"{run.actor.name} fails although its job has succeeded: {run.message}"


def a_tick_starts_at_most_one_job(world):
    """And under `forbid` or `replace`, none beside another."""
    jobs = {
        job.name: job for _, _, job in versions(world, "rayjob") if job and "ray.io/cronjob-name" in job.object.labels
    }
    started = [one for one in world.ray.jobs if one.name in jobs]
    for name, count in Counter(one.name for one in started).items():
        if count > 1 + jobs[name].spec.get("backoffLimit", 0):
            yield f"the tick of {name} has run {count} times"
    if all(run.options.get("concurrency") != "allow" for run in world.runs):
        for one, following in itertools.pairwise(started):
            if one.end > deadline(world, following.time, _STOP_SECONDS):
                yield f"{following.name} was started beside {one.name}"


def a_schedule_never_sticks(world):
    """Once all has been calm for a while, each tick's job runs."""
    for cron in world.records("raycronjob"):
        last_run = max(run.end for run in world.runs)
        calm_since = max([last_run, *(one.end for one in world.upsets), *(time for time, _ in world.losses)])
        can_run = MISSING not in str(cron.spec) and not cron.spec.get("suspend") and not cron.state.get("deleting")
        ran = {one.name for one in world.ray.jobs}
        for tick in ticks_of(cron) if can_run else ():
            is_owed = calm_since + _CLEAR_SECONDS < tick < world.now - _START_SECONDS
            if is_owed and f"{cron.name}-{(EPOCH + tick) // 60}" not in ran:
                yield f"the tick at {tick} has started no job"


def ticks_of(cron):
    """In the first hour, on the world's clock. Schedules here have only minutes, as * or as a list."""
    minutes = cron.spec["schedule"].split()[0]
    return [minute * 60 - EPOCH % 3600 for minute in (range(60) if minutes == "*" else map(int, minutes.split(",")))]
