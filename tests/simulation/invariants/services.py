"""Where a RayService's requests go."""

import math

from tests.simulation.cluster.ray import BROKEN, FAILING, GOOD, version_in
from tests.simulation.invariants.past import deadline, failures, versions
from tests.simulation.manifests import serve_config_of

#: To put the last config that served back in the place of one that has failed.
_RESTORE_SECONDS = 20


def the_serve_service_selects_what_serves(world):
    for cluster, start, end in selections(world):
        loadings = [one for one in world.ray.loadings if one.cluster == cluster]
        if not any(one.status == "RUNNING" and one.time <= start for one in loadings):
            yield f"{cluster} was selected at {start:.3f}, before it had served"
        yield from _removals(world, cluster, start, end)
        for one, following in zip(loadings, [*loadings[1:], None], strict=True):
            until = min(following.time if following else world.now, end)
            for since, next_run in _failed_spans(world, one):
                if min(until, next_run) > deadline(world, max(since, one.time, start), _RESTORE_SECONDS):
                    yield f"{cluster} is selected and still has {one.version}, which failed at {since:.3f}"


def a_release_loses_no_request(world):
    """Unless a Pod was lost or the service was taken down, something answers each one."""
    first = next((one.time for one in world.traffic.seconds if not one.requests[None]), math.inf)
    stops = [run.start for run in world.runs if run.options.get("state") in ("absent", "suspended")]
    end = min([*stops, *(time for time, _ in world.losses)], default=math.inf)
    for one in world.traffic.seconds:
        if first < one.time < end and one.requests[None]:
            yield f"{one.requests[None]} requests had no answer at {one.time:.3f}"


def a_failing_version_does_not_stay(world):
    """Where a good one had served under the same load."""
    stops = [run.start for run in world.runs if run.options.get("state") in ("absent", "suspended")]
    seconds = [one for one in world.traffic.seconds if one.time < min(stops, default=math.inf)]
    for version in {name for one in seconds for name in one.requests if name and name.startswith(FAILING)}:
        times = [one.time for one in seconds if one.requests[version]]
        last_try = max(run.start for run in world.runs if run.start < times[-1])
        since = min(time for time in times if time > last_try)
        good = [
            one
            for one in seconds
            if one.time < times[0] and any(name and name.startswith(GOOD) for name in one.requests)
        ]
        if len(good) > 12 and not world.losses and times[-1] > deadline(world, since, 45):
            yield f"{version} answered from {since:.3f} to {times[-1]:.3f}"


def selections(world):
    """Each cluster that the Service has selected, with from when and until when."""
    spans = []
    for change in world.store.changes:
        if change.plural == "services" and change.object.name == "shop-serve-svc":
            before, after = (
                obj and obj["spec"]["selector"].get("ray.io/cluster") for obj in (change.before, change.after)
            )
            if before != after:
                if before:
                    spans[-1][2] = change.time
                if after:
                    spans.append([after, change.time, math.inf])
    return spans


def _removals(world, cluster, start, end):
    # A service that is made anew gives its clusters the same names.
    uid = [
        change
        for change, _, after in versions(world, "raycluster")
        if after and after.name == cluster and change.time < start
    ][-1].after.uid
    for change, before, after in versions(world, "raycluster"):
        goes = before and before.uid == uid and (not after or after.state.get("deleting"))
        if goes and change.time < end and _is_wanted(world, max(change.time, start)):
            yield f"{cluster} was removed at {change.time:.3f}, and selected from {start:.3f} to {end:.3f}"


def _is_wanted(world, time):
    service = [after for change, _, after in versions(world, "rayservice") if change.time <= time][-1]
    return service and not service.state.get("deleting") and not service.spec.get("suspend")


def _failed_spans(world, loading):
    """When that version was known to have failed, and until when no run asked for anything again."""
    if loading.version.startswith(BROKEN) and loading.status == "DEPLOY_FAILED":
        yield loading.time, min((run.start for run in world.runs if run.end > loading.time), default=math.inf)
    for run, next_run in failures(world, "ray_service"):
        if is_new_version(world, run) and loading.version == version_of(run):
            yield run.end, next_run


def version_of(run):
    return version_in(serve_config_of(run.options["definition"]))


def is_new_version(world, run):
    """Another had served before that run, and its own had not."""
    served = {one.version for one in world.ray.loadings if one.status == "RUNNING" and one.time < run.end}
    return bool(served) and version_of(run) not in served
