"""How a namespace ends up with a keeper and no further run."""

from tests.simulation.cluster.kubelet import MISSING, image_of, is_cordoned, is_ready
from tests.simulation.invariants.past import versions
from tests.simulation.invariants.services import selections

#: Longer than the longest pause between two of the keeper's passes over a record.
QUIET_SECONDS = 65


def everything_converges(world):
    checks = {"raycluster": _cluster, "rayjob": _job, "rayservice": _service}
    for record in world.records():
        if record.state.get("deleting"):
            yield f"the teardown of {record.object.name} is unfinished"
        elif record.kind in checks:
            yield from (f"{record.object.name} {fault}" for fault in checks[record.kind](world, record))


def _cluster(world, cluster):
    pods = world.pods(cluster.name)
    if cluster.spec.get("suspend"):
        if pods:
            yield "is suspended and has Pods"
        return
    if any(MISSING in image_of(pod) for pod in pods if pod.labels["ray.io/node-type"] == "head"):
        return
    if len(world.ready(cluster.name, "head")) != 1:
        yield "does not have one ready head"
    for group in cluster.spec.get("workerGroupSpecs", ()):
        own = world.pods(cluster.name, group=group["groupName"])
        count = sum(is_ready(pod) or MISSING in image_of(pod) for pod in own)
        if count < group["replicas"] and not group.get("suspend"):
            yield f"has {count} of {group['replicas']} workers in group {group['groupName']}"
        if MISSING not in str(cluster.spec) and _has_only_worked(world, cluster):
            wanted = [image_of(group["template"])] * (0 if group.get("suspend") else group["replicas"])
            if [*map(image_of, own)] != wanted:
                yield f"has {[*map(image_of, own)]} in group {group['groupName']}, and not {wanted}"
    for pod in world.ready(cluster.name, "worker") if world.api.rbac.keeper_reads_nodes else ():
        if is_cordoned(world.store, pod["spec"]["nodeName"]) and MISSING not in str(cluster.spec):
            yield f"has {pod.name} on a cordoned node"


def _has_only_worked(world, cluster):
    """A later operation forgets one that has failed, and what that left."""
    return not any(
        after and after.uid == cluster.uid and after.has_failed_operation for *_, after in versions(world, "raycluster")
    )


def _job(world, job):
    has_cluster = any(job.uid in cluster.object.owners for cluster in world.records("raycluster"))
    if job.phase not in ("Complete", "Failed", "Suspended"):
        # Only a run starts a failed operation again, and none comes for a cron job's job.
        awaits_a_run = MISSING in str(job.spec) or job.has_failed_operation
        if not awaits_a_run or "ray.io/cronjob-name" in job.object.labels:
            yield f"is still {job.phase}"
    elif job.spec.get("suspend") and job.phase == "Suspended" and has_cluster:
        yield "is suspended and has its cluster"
    elif job.phase != "Suspended" and not (job.state.get("artifacts") and not job.state.get("fetched")):
        if "DeleteSelf" in str(job.spec):
            yield "has ended and not deleted itself"
        elif job.spec.get("shutdownAfterJobFinishes") and has_cluster:
            yield "has ended and still has its cluster"
        elif "DeleteWorkers" in str(job.spec) and world.pods(job.status["rayClusterName"], "worker"):
            yield "has ended and still has its workers"


def _service(world, service):
    born = next(change.time for change in world.store.changes if change.object.uid == service.uid)
    if service.spec.get("suspend"):
        if world.pods():
            yield "is suspended and has Pods"
    elif service.state.get("active") and any(start > born for _, start, _ in selections(world)):
        if trial := service.state.get("trial"):
            if not (service.state["release"]["pause"] and trial.get("has_passed")) or service.has_failed_operation:
                yield f"is left on rung {trial.get('at')} of a release that is not paused"
            return
        sizes = {
            group["groupName"]: group.get("replicas") for group in service.spec["rayClusterConfig"]["workerGroupSpecs"]
        }
        if not service.has_failed_operation and any(
            len(world.pods(service.state["active"], group=name)) != count for name, count in sizes.items()
        ):
            yield f"does not have the workers {sizes}"
        if any(
            head.limited_proxies() or "target_capacity" in head.serve.config
            for head in world.ray.heads.values()
            if head.cluster == service.state["active"]
        ):
            yield "is left with limited connections or capacity"
        if not world.served(service.name):
            yield "has served, and does not now"
        if world.selected(service.name) != service.state["active"]:
            yield f"has {service.state['active']} as active, and selects {world.selected(service.name)}"


def nothing_is_orphaned(world):
    """Everything belongs to a record that a user has made, and a cluster to one that names it."""
    by_uid, records = world.store.by_uid, world.records()
    roots = {record.uid for record in records if any(run.record == record.object.name for run in world.runs)}

    def is_held(obj):
        return obj.uid in roots or any(owner in by_uid and is_held(by_uid[owner]) for owner in obj.owners)

    for obj in by_uid.values():
        if obj["kind"] not in ("Event", "Node", "ResourceQuota") and not is_held(obj):
            yield f"{obj['kind']} {obj.name} belongs to nothing"
    for cluster in world.records("raycluster"):
        for parent in (record for record in records if record.uid in cluster.object.owners):
            state = parent.state
            named = [
                parent.status.get("rayClusterName"),
                state.get("active"),
                state.get("pending"),
                *state.get("retired", ()),
            ]
            if cluster.name not in named:
                yield f"{parent.object.name} does not name its cluster {cluster.name}"
    if not records and world.keepers.running:
        yield "the keeper runs with nothing to keep"


def then_nothing_is_written(world):
    if (last := last_write(world)) and last.time > world.now - QUIET_SECONDS:
        yield f"{last.actor.name} still writes: {last.method} {last.path}"


def last_write(world):
    return next((request for request in reversed(world.network.requests) if request.writes), None)
