"""Where Serve's replicas go, which workers stand in for a new group, and whose Pods are made first."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import Actor, NodeWork, Resources, ServeRoom
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_room import starting_deployments
from tests.support.clusters import with_group
from tests.support.manifests import ray_cluster
from tests.unit.plan.world import plan_for, pod, ray_with, record_of, steps


def serving(pods, names, free, **room):
    """Each named Pod has a replica that takes one CPU."""
    work = {name: NodeWork(serve_replicas=(Actor("serve", f"SERVE_REPLICA::app#Model#{name}"),)) for name in names}
    free = {f"node-{one.name}": Resources(CPU=free.get(one.name, 0)) for one in pods}
    return ray_with(pods, work, room=ServeRoom(free, {f"node-{name}": [Resources(CPU=1)] for name in names}, **room))


@pytest.mark.parametrize(
    ("free", "room", "drained"),
    [
        (2, {}, 2),
        (1, {}, 1),
        (0.5, {}, 0),
        (2, {"moves_replicas": False}, 1),
        (2, {"moves_replicas": False, "starting": ("Model",)}, 0),
    ],
)
def test_as_many_are_drained_as_have_room_and_an_old_serve_loses_one_workers_replicas_at_a_time(free, room, drained):
    record = record_of(ray_cluster(groups={"new": 1}))
    pods = [pod(record, group="new", name="new"), *(pod(record, group="old", name=name) for name in "ab")]
    plan = plan_for(record, pods, serving(pods, "ab", {"new": free}, **room))
    assert (len(plan.drain), len(plan.held)) == (drained, 2 - drained)
    assert sum(len(drain.restarts) for drain in plan.drain) == drained * bool(room)


def test_the_worker_that_is_to_take_a_replica_stays_until_it_has():
    record = record_of(ray_cluster(groups={"workers": 0}))
    pods = [pod(record, "draining", name="a"), pod(record, name="b")]
    plan = plan_for(record, pods, serving(pods, "a", {"b": 1}))
    assert {held.pod.name: held.obstacle for held in plan.held} == {
        "a": "",
        "b": "Serve needs it for a replica of another worker",
    }


@pytest.mark.parametrize(
    ("state", "alive", "starting"),
    [("RUNNING", ["r"], ()), ("RUNNING", [], ("Model",)), ("STARTING", ["r"], ("Model",)), ("STOPPING", [], ())],
)
def test_a_replica_that_has_ended_counts_as_starting_before_serve_knows(state, alive, starting):
    details = {"applications": {"app": {"deployments": {"Model": {"replicas": [{"state": state, "actor_name": "r"}]}}}}}
    assert starting_deployments(details, [{"name": name} for name in alive]) == starting


@pytest.mark.parametrize(("required", "going"), [({}, 0), ({"cpu": 2}, 2)])
def test_no_removed_worker_stands_in_for_one_that_only_the_autoscaler_wants(required, going):
    record = record_of(ray_cluster(groups={"cpu": 10}, enableInTreeAutoscaling=True))
    pods = [pod(record, "ready" if at < 2 else "unscheduled", "cpu") for at in range(10)]
    plan = plan_for(record, [*pods, pod(record, group="gpu"), pod(record, group="gpu")], required=required)
    assert len(steps(plan)) == going


def test_every_groups_minimum_is_made_before_any_other_worker():
    manifest = ray_cluster(groups={"a": 3, "b": 2}, enableInTreeAutoscaling=True)
    record = record_of(with_group(with_group(manifest, "a", minReplicas=1), "b", minReplicas=1))
    assert [replica.group.name for replica in plan_for(record, []).create] == list("abaab")
