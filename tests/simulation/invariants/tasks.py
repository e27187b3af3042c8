"""What a task's result promises."""

from tests.simulation.cluster.kubelet import image_of, is_ready
from tests.simulation.invariants.past import failures, is_calm, other_runs
from tests.simulation.invariants.services import is_new_version, selections, version_of
from tests.support.clusters import summary


def a_failed_operation_never_goes_on(world):
    """Until the next run, the keeper moves no traffic, sends no such config and gives up no working Pod for it."""
    for run, next_run in failures(world, "ray_service"):
        spans = selections(world)
        for cluster, start, _ in spans:
            if run.end < start < next_run:
                yield f"the traffic moved to {cluster} at {start:.3f}, after {run.actor.name} had failed"
        for one in world.ray.loadings if is_new_version(world, run) and spans and spans[0][1] < run.end else ():
            if one.actor and run.end < one.time < next_run and one.version == version_of(run):
                yield f"{one.actor.name} sent {one.version} at {one.time:.3f}, after {run.actor.name} had failed"
    for run, next_run in failures(world, "ray_cluster"):
        pods = [change for change in world.store.changes if change.plural == "pods" and change.after]
        pods = [change for change in pods if f"{change.after.labels.get('ray.io/cluster')}-raycluster" == run.record]
        worked = {_part(change.after) for change in pods if change.time < run.end and is_ready(change.after)}
        for change in pods:
            group, _ = part = _part(change.after)
            is_new = not change.before and run.end < change.time < next_run
            if is_new and part not in worked and any(group == other for other, _ in worked):
                yield f"Pod {change.after.name} was made with {part[1]}, after {run.actor.name} had failed"


def _part(pod):
    return pod.labels.get("ray.io/group"), image_of(pod)


def a_preview_equals_its_run(world):
    for request in world.network.requests:
        if request.writes and any(run.is_preview and run.actor is request.actor for run in world.runs):
            yield f"a preview wrote: {request.method} {request.path}"
    for run in world.runs:
        preview = run.preview
        if preview and run.has_succeeded and not other_runs(world, run) and is_calm(world, preview.start, run.end):
            if preview.has_failed:
                yield f"{run.actor.name} succeeded, and its preview failed: {preview.message}"
            elif (foretold := summary(preview.result)) != (done := summary(run.result)):
                only = [sorted(one.items() - other.items()) for one, other in ((foretold, done), (done, foretold))]
                yield f"only the preview has {only[0]}, and only {run.actor.name} has {only[1]}"


def no_error_is_unexpected(world):
    """The product's word for an exception that it has no message for."""
    for line in [*(run.message for run in world.runs), *(line for _, line in world.notes)]:
        if "Unexpected " in line:
            yield line
