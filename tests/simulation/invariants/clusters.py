"""Idle clusters, and busy workers."""

from tests.simulation.cluster.kubelet import is_ready
from tests.simulation.invariants.past import deadline, is_calm, versions

#: Nothing can tell the keeper of work that reaches Ray, past the collection, between its last look and its write.
_LAST_LOOK_SECONDS = 1
#: A head that is restarted goes after its workers.
_HEAD_FOLLOWS_SECONDS = 5


def no_cluster_with_work_is_suspended(world):
    """Nor deleted for being idle. A deploy that a task is still waiting for counts as work."""
    for change, before, after in versions(world, "raycluster"):
        if not (before and change.actor and change.actor.is_keeper and _ends_as_idle(before, after)):
            continue
        time, name = change.time, before.name
        for one in world.ray.jobs:
            if one.head.cluster == name and one.job.status == "RUNNING" and _goes_with(world, one, time):
                yield f"{name} was ended as idle at {time:.3f}, and {one.mark} with it"
        for pod, start, end in world.workloads:
            is_old = deadline(world, start, _LAST_LOOK_SECONDS) < time < end
            if is_old and pod.labels["ray.io/cluster"] == name and _exists(world, pod, time):
                yield f"{name} was ended as idle at {time:.3f}, with an actor on it"
        for run in world.runs:
            deploys = run.record == before.object.name and run.start + _LAST_LOOK_SECONDS < time < run.end
            if deploys and not run.is_preview and run.has_failed and is_calm(world, run.start, time):
                yield f"{name} was ended as idle at {time:.3f}, while {run.actor.name} waited for it"


def _ends_as_idle(before, after):
    if not (before.state.get("suspend_when_idle") or before.state.get("idle_termination")) or _is_ended(before):
        return False
    return not after or _is_ended(after)


def _is_ended(cluster):
    return cluster.spec.get("suspend") or cluster.state.get("deleting")


def _exists(world, pod, time):
    last = [change.after for change in world.store.changes if change.object.uid == pod.uid and change.time <= time][-1]
    return last and is_ready(last)


def _goes_with(world, submission, time):
    """Whether the job's head was the one that the suspension at that time removed."""
    head_ends = (one.time for one in world.ray.loadings if one.cluster == submission.head.cluster and not one.version)
    ended = min((end for end in head_ends if end >= time), default=None)
    return submission.end == ended and all(lost != ended for lost, _ in world.losses)


def no_task_is_lost(world):
    """But with its Pod's node, or with a head."""
    for task in (task for task in world.disruptions.tasks if task.is_lost):
        cluster = task.pod.labels["ray.io/cluster"]
        is_crash = sum(pod.uid == task.pod.uid for _, pod in world.losses) > world.evictions.count(task.pod.uid)
        ends = (one.time for one in world.ray.loadings if one.cluster == cluster and not one.version)
        if not is_crash and not any(
            task.start < end < deadline(world, task.end, _HEAD_FOLLOWS_SECONDS) for end in ends
        ):
            yield f"the task that began on {task.pod.name} at {task.start:.3f} was lost"
