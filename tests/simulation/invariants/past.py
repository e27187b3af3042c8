"""Questions about a world's past that several invariants ask."""

import math

from tests.simulation.records import record_in


def versions(world, kind):
    """Each change of a record of that kind, with the record before and after it."""
    for change in world.store.changes:
        if change.plural == "configmaps" and (record := record_in(change.object)) and record.kind == kind:
            yield change, record_in(change.before), record_in(change.after)


def deadline(world, start, seconds):
    """When that long has first passed in one piece with nobody paused, killed or refused, and no Pod lost."""
    spans = [(upset.start, upset.end) for upset in world.upsets] + [(time, time + 5) for time, _ in world.losses]
    for begin, end in sorted(spans):
        if begin < start + seconds:
            start = max(start, end)
    return start + seconds


def is_calm(world, start, end):
    return deadline(world, start, end - start) <= end + 1e-6


def other_runs(world, run):
    """Those that wrote to the same record while it ran."""
    same = [other for other in world.runs if other is not run and other.record == run.record and not other.is_preview]
    return [other for other in same if other.start < run.end and other.end > run.start]


def failures(world, module):
    """Each run that stored its edit and failed by itself, with the time at which the next run of that record began."""
    for run in world.runs:
        is_own = run.module == module and "definition" in run.options and not run.is_preview
        if is_own and run.has_failed and not other_runs(world, run) and is_calm(world, run.start, run.end):
            later = [other.start for other in world.runs if other.record == run.record and other.start >= run.end]
            yield run, min(later, default=math.inf)


def was_lost(world, cluster, start, end):
    """Whether that cluster's head was taken away from outside in that time."""
    heads = [(time, pod) for time, pod in world.losses if pod.labels.get("ray.io/node-type") == "head"]
    return any(start <= time <= end and pod.labels["ray.io/cluster"] == cluster for time, pod in heads)
