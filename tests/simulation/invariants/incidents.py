"""What the records say has ended unasked."""

from tests.simulation.invariants.past import is_calm, versions

#: For a Pod to get on the roster, and for its loss to be noted.
_NOTICE_SECONDS = 6


def incidents_are_the_losses(world):
    """None is made up, and none is missed that has befallen a cluster which stood and went on."""
    kinds, lost = ("raycluster", "rayjob", "rayservice", "raycronjob"), {pod.name for _, pod in world.losses}
    records = [record for kind in kinds for *_, record in versions(world, kind) if record]
    noted = {incident["pod"] for record in records for incident in record.state.get("incidents", ())}
    for pod in sorted(noted - lost):
        yield f"{pod} has an incident, and was not lost"
    standing = {cluster.uid for cluster in world.records("raycluster")}
    for time, pod in world.losses:
        born = next(change.time for change in world.store.changes if change.object.uid == pod.uid)
        is_settled = born + _NOTICE_SECONDS < time and is_calm(world, born, born + _NOTICE_SECONDS)
        if pod.name not in noted and is_settled and standing & set(pod.owners) and not _was_dismissed(world, pod):
            yield f"{pod.name} was lost at {time:.3f}, and has no incident"


def _was_dismissed(world, pod):
    """A driver had set about deleting it, or a run had suspended its cluster."""
    deletes = any(one.method == "DELETE" and one.path.endswith(f"/{pod.name}") for one in world.network.requests)
    return deletes or any(not run.result or "state" in run.options for run in world.runs)
