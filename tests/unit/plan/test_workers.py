"""Who is removed, and how."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.edit.changes import GroupChange
from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import NodeWork
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import Container, DrainMark, PodIndex
from tests.support.clusters import with_group
from tests.support.manifests import ray_cluster
from tests.unit.plan.world import NOW, RUNNING, plan_for, pod, ray_with, record_of, silent_ray, steps

TASK, ACTOR = NodeWork(tasks=("task f",)), NodeWork(holders=("actor A",))


def cluster(replicas, **group_fields):
    return record_of(with_group(ray_cluster(groups={"workers": replicas}), **group_fields))


@pytest.mark.parametrize("removed", range(1, 8))
def test_victims_go_in_order(removed):
    record = cluster(7 - removed)
    order = [("unscheduled", {}), ("unready", {}), ("ready", {"revision": "old"})]
    order += [("ready", {"created": created}) for created in (2.0, 1.0, 9.0, 10.0)]
    pods = [pod(record, state, name=f"p{at}", **{"created": 0.0, **more}) for at, (state, more) in enumerate(order)]
    plan = plan_for(record, pods, ray_with(pods, {"p5": TASK, "p6": ACTOR}), rolls=False)
    assert set(steps(plan)) == {f"p{at}" for at in range(removed)}


@pytest.mark.parametrize(
    ("fields", "ray", "policy", "expected"),
    [
        ({}, {}, {}, "drain"),
        ({}, {"work": {"w": TASK}}, {}, "drain"),
        ({}, {"work": {"w": ACTOR}}, {}, "hold"),
        ({}, {"work": {"w": ACTOR}}, {"force": True}, "drain"),
        ({}, {"work": {"w": ACTOR}}, {"overdue": {"uid-w"}}, "hold"),
        ({}, {"work": {"w": ACTOR}}, {"force": True, "overdue": {"uid-w"}}, "delete"),
        ({"drain": DrainMark("node-w", "named", True)}, {}, {}, "hold"),
        ({"drain": DrainMark("node-w", "named", False)}, {}, {}, "drain"),
        ({"drain": DrainMark("before-a-restart", "named", True)}, {}, {}, "drain"),
        ({"drain": DrainMark("node-w", "named", True)}, {"w": None}, {}, "delete"),
        ({"containers": (Container("ray", False, "waiting"),), "is_ready": False}, {}, {}, "delete"),
    ],
)
def test_how_a_surplus_worker_leaves(fields, ray, policy, expected):
    record = cluster(0)
    worker = pod(record, name="w", **fields)
    assert steps(plan_for(record, [worker], ray_with([worker], **ray), **policy)) == {"w": expected}


@pytest.mark.parametrize(("truncated", "may_preempt"), [((), True), (["tasks"], True), (["actors"], False)])
def test_a_truncated_list_of_actors_allows_only_the_idle_drain(truncated, may_preempt):
    record = cluster(0)
    worker = pod(record)
    assert plan_for(record, [worker], ray_with([worker], truncated=truncated)).drain[0].may_preempt == may_preempt


def test_a_silent_ray_stops_a_removal_unless_forced_or_headless():
    record = cluster(0)
    worker = pod(record, name="w")
    with pytest.raises(RayOpsError, match="no answer"):
        plan_for(record, [worker], silent_ray())
    assert steps(plan_for(record, [worker], silent_ray(), force=True)) == {"w": "delete"}
    assert steps(plan_for(record, [worker, pod(record, "starting", "headgroup")], silent_ray())) == {"w": "delete"}
    assert steps(plan_for(record, [worker, pod(record, "unready", "headgroup")], silent_ray())) == {"w": "hold"}
    assert steps(plan_for(record, [worker, pod(record, "unready", "headgroup")], force=True)) == {"w": "delete"}


@pytest.mark.parametrize(
    ("state", "age", "was_ready", "node", "head", "replaced"),
    [
        ("unready", 5000, True, "node-w", "ready", False),
        ("unready", 100, True, None, "ready", True),
        ("unready", 5, True, None, "ready", False),
        ("unready", 100, False, None, "ready", False),
        ("unready", 700, False, None, "ready", True),
        ("unready", 700, True, None, "unready", False),
        ("ready", 700, True, None, "ready", False),
    ],
)
def test_a_running_worker_is_replaced_only_on_rays_word(state, age, was_ready, node, head, replaced):
    record = cluster(1)
    life = {"containers": (RUNNING._replace(started=NOW - age),), "ready_changed": NOW if was_ready else NOW - age}
    pods = [pod(record, state, name="w", **life), pod(record, head, "headgroup")]
    plan = plan_for(record, pods, ray_with(pods, w=node))
    assert (steps(plan), len(plan.create)) == (({"w": "delete"}, 1) if replaced else ({}, 0))
    assert steps(plan_for(record, pods, silent_ray())) == {}


def test_hosts_of_a_replica_are_drained_together_or_not_at_all():
    record = cluster(0, numOfHosts=2)
    hosts = [pod(record, name=name, replica_name="r", hosts=2) for name in "ab"]
    assert steps(plan_for(record, hosts)) == {"a": "drain", "b": "drain"}
    assert steps(plan_for(record, hosts, ray_with(hosts, {"b": ACTOR}))) == {"b": "hold"}
    marked = [one._replace(drain=DrainMark(f"node-{one.name}", "surplus", True)) for one in hosts]
    assert steps(plan_for(record, marked, ray_with(hosts, a=None))) == {"b": "hold"}


def test_asking_for_a_replica_back_withdraws_a_removal_that_has_not_begun():
    record = cluster(2)
    pods = PodIndex.of(pod(record, name=name) for name in "ab")
    lowered = GroupChange("workers", workers_to_delete=["a"]).apply(record, pods).record
    assert lowered.state.removals == ("uid-a",)
    assert GroupChange("workers", 2).apply(lowered, pods).record.state.removals == ()


def test_surge_never_passes_the_autoscalers_bound():
    manifest = with_group(ray_cluster(groups={"workers": 2}, enableInTreeAutoscaling=True), maxReplicas=2)
    record = record_of(manifest)
    plan = plan_for(record, [pod(record, revision="old") for _ in range(2)], max_unavailable="0", max_surge="1")
    assert (len(plan.create), len(plan.drain)) == (0, 1)


ENDED = {"phase": "Succeeded", "containers": (RUNNING._replace(state="terminated", exit_code=0),)}


@pytest.mark.parametrize(
    ("state", "fields", "replaced"),
    [
        ("ready", {}, False),
        ("unready", {"ready_changed": NOW - 10}, False),
        ("unready", {"ready_changed": NOW - 70}, True),
        ("unready", {"ready_changed": NOW - 10, **ENDED}, False),
        ("unready", {"ready_changed": NOW - 70, **ENDED}, True),
        ("unready", {"ready_changed": NOW - 10, "phase": "Failed", "reason": "Evicted"}, True),
    ],
)
def test_a_worker_that_the_autoscaler_may_have_drained_is_left_for_it_to_name(state, fields, replaced):
    record = record_of(ray_cluster(enableInTreeAutoscaling=True))
    worker = pod(record, state, name="w", **fields)
    plan = plan_for(record, [worker], ray_with([worker], w=None), suspects={"uid-w"})
    assert (bool(plan.create), bool(plan.retiring)) == (replaced, not replaced)


def test_naming_a_worker_that_an_earlier_scale_down_waits_for_does_not_lower_the_count_again():
    record = cluster(2)
    pods = PodIndex.of(pod(record, name=name) for name in "abc")
    for named, count in (("a", 2), ("ab", 1)):
        assert (
            GroupChange("workers", workers_to_delete=list(named)).apply(record, pods).record.spec.groups[0].replicas
            == count
        )


@pytest.mark.parametrize(("written", "count"), [({"replicas": 3}, 3), ({"replicas": 5}, 5), ({}, 3)])
def test_names_do_not_lower_the_count_that_a_definition_gives(written, count):
    record = cluster(5)
    pods = PodIndex.of(pod(record, name=name) for name in "abcde")
    definition = {"template": record.document["spec"]["workerGroupSpecs"][0]["template"], **written}
    edit = GroupChange("workers", workers_to_delete=["c", "d"], definition=definition).apply(record, pods)
    assert (edit.record.spec.groups[0].replicas, edit.record.state.removals) == (count, ("uid-c", "uid-d"))


def fault_tolerant(replicas):
    options = {"redisAddress": "redis:6379"}
    return record_of(ray_cluster(groups={"workers": replicas}, gcsFaultToleranceOptions=options))


@pytest.mark.parametrize(
    ("make", "head_age", "worker_age", "expected"),
    [
        (fault_tolerant, 20, 5000, "hold"),
        (fault_tolerant, 40, 5000, "delete"),
        (cluster, 20, 15, "delete"),
        (cluster, 5000, 5, "hold"),
    ],
)
def test_a_worker_that_ray_may_not_have_heard_of_yet_is_not_deleted(make, head_age, worker_age, expected):
    record = make(0)
    head = pod(record, group="headgroup", containers=(RUNNING._replace(started=NOW - head_age),))
    worker = pod(record, name="w", containers=(RUNNING._replace(started=NOW - worker_age),))
    assert steps(plan_for(record, [head, worker], ray_with([head]))) == {"w": expected}


@pytest.mark.parametrize(("make", "replaced"), [(cluster, {"waits", "retries"}), (fault_tolerant, {"waits"})])
def test_a_new_head_takes_along_the_workers_that_crashed_without_one(make, replaced):
    record = make(4)
    pods = [
        pod(record, "failed", "headgroup", name="head"),
        pod(record, "unready", name="waits", containers=(Container("ray", False, "waiting", restarts=4),)),
        pod(record, "unready", name="retries", containers=(RUNNING._replace(restarts=4),)),
        pod(record, "ready", containers=(RUNNING._replace(restarts=1),)),
        pod(record, "starting"),
    ]
    plan = plan_for(record, pods)
    assert (steps(plan), len(plan.create)) == (dict.fromkeys({"head", *replaced}, "delete"), 1 + len(replaced))
    assert steps(plan_for(record, pods[1:])) == {}


def test_a_forecast_expects_to_drain_through_the_head_that_it_makes():
    record = fault_tolerant(0)
    plan = plan_for(record, [pod(record, "failed", "headgroup", name="head"), pod(record, name="w")], forecast=True)
    assert (steps(plan), plan.held) == ({"head": "delete", "w": "delete"}, [])
