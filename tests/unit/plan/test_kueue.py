"""Seats in Kueue's Pod group, and what sends a cluster to the back of the queue."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.queue_reasons import last_verdicts
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.kueue.entry import with_requeue
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.kueue.members import misfits
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.observe.snapshot import Snapshot
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.plan.cluster import make_plan
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.plan.model import Policy
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import PodIndex
from ansible_collections.rayops.k8s.plugins.module_utils._render.revision import revision
from ansible_collections.rayops.k8s.plugins.module_utils._render.schedulers.kueue import (
    PodGroup,
    role_of,
    wanted_pod_group,
)
from tests.support.clusters import with_container, with_group
from tests.support.manifests import ray_cluster
from tests.unit.plan.world import NOW, plan_for, pod, ray_with, record_of, steps

QUEUE = "kueue.x-k8s.io/queue-name"
TWO = ray_cluster(groups={"workers": 2})
GONE = {"deletion_due": NOW, "is_ready": False, "containers": ()}
STATES = {
    "ready": ("ready", {}),
    "gated": ("unscheduled", {"is_gated": True}),
    "stopping": ("terminating", {}),
    "on a lost node": ("terminating", {"deletion_due": NOW - 500}),
    "failed": ("failed", {}),
    "succeeded": ("failed", {"phase": "Succeeded"}),
    "deleted and failed": ("failed", GONE),
    "deleted and succeeded": ("failed", {**GONE, "phase": "Succeeded"}),
}


def queued(manifest=TWO, queue="team", **settings):
    manifest = {**manifest, "metadata": {"name": "demo", "labels": {QUEUE: queue}}}
    return record_of(manifest).with_state(settings={"kueue": True, **settings})


ADMITTED = wanted_pod_group(queued().spec)._replace(name="demo-1")


def member(state="ready", group="workers", **fields):
    base, more = STATES[state]
    marks = {"seats": ADMITTED.to_annotation(), "pod_group": ADMITTED.name, "awaits_release": True}
    return pod(queued(), base, group, **{**marks, **more, **fields})


def whole(state="ready", **fields):
    return [member(state, "headgroup", name="head", **fields), *(member(state, name=n, **fields) for n in "ab")]


def made(plan):
    return sorted(
        f"{group.name} {'seated' if (group.name, at) in plan.seated else 'alone'}" for group, at in plan.create
    )


def released(plan):
    return sorted(one.name for one in plan.release)


def test_a_new_cluster_is_one_pod_group_of_its_minimum():
    record = queued(with_group(ray_cluster(groups={"workers": 3}, enableInTreeAutoscaling=True), minReplicas=1))
    plan = make_plan(record.spec, [], Snapshot(record, PodIndex({}), now=NOW), Policy(), ray_with([]))
    assert made(plan) == ["headgroup seated", "workers seated"]
    assert {name: seats.pods for name, seats in plan.pod_group.seats.items()} == {"headgroup": 1, "workers": 1}
    assert plan.deferred


@pytest.mark.parametrize(
    ("state", "replacement", "is_released"),
    [
        ("failed", ["workers seated"], True),
        ("deleted and failed", ["workers seated"], True),
        ("succeeded", [], True),
        ("deleted and succeeded", [], True),
        ("stopping", [], True),
        ("on a lost node", ["workers alone"], True),
        ("gated", [], False),
    ],
)
def test_a_seat_is_taken_only_once_it_is_free(state, replacement, is_released):
    plan = plan_for(queued(), [*whole()[:2], member(state, name="b")])
    assert (made(plan), released(plan)) == (replacement, ["b"] * is_released)
    assert plan.deferred == (is_released and not replacement)


@pytest.mark.parametrize(("state", "later"), [("ready", ["workers alone"]), ("gated", [])])
def test_later_workers_wait_for_the_clusters_admission(state, later):
    assert made(plan_for(queued(with_group(TWO, replicas=3)), whole(state))) == later


def test_later_workers_wait_for_a_new_heads_admission():
    assert made(plan_for(queued(with_group(TWO, replicas=3)), [*whole("gated")[:1], *whole()[1:]])) == []


@pytest.mark.parametrize(("head_age", "let_go"), [(100, ["b"]), (1, ["a", "b"])], ids=["evicting", "admitted again"])
def test_an_eviction_that_has_yet_to_reach_the_head_keeps_the_workload(head_age, let_go):
    evicted = whole("deleted and succeeded", is_evicted=True, created=NOW - 100)[1:]
    assert released(plan_for(queued(), [whole(created=NOW - head_age)[0], *evicted])) == let_go


def test_a_head_that_waits_alone_moves_to_its_free_seat():
    plan = plan_for(queued(), [pod(queued(), "unscheduled", "headgroup", name="alone", is_gated=True), *whole()[1:]])
    assert (steps(plan)["alone"], made(plan)) == ("delete", ["headgroup seated"])


def test_a_worker_that_was_admitted_alone_goes_before_a_member():
    assert steps(plan_for(queued(), [pod(queued(), name="alone"), *whole()])) == {"alone": "drain"}


def test_a_worker_that_waits_alone_moves_to_a_free_seat():
    plan = plan_for(queued(), [*whole()[:2], pod(queued(), "unscheduled", name="alone", is_gated=True)])
    assert (steps(plan), made(plan)) == ({"alone": "delete"}, ["workers seated"])


@pytest.mark.parametrize(
    ("state", "let_go", "replacements"),
    [("stopping", ["b", "head"], 0), ("deleted and succeeded", ["b", "head"], 0), ("deleted and failed", [], 3)],
)
def test_an_evicted_cluster_keeps_its_workload_and_loses_its_other_workers(state, let_go, replacements):
    plan = plan_for(queued(with_group(TWO, replicas=3)), [*whole(state, is_evicted=True), pod(queued(), name="alone")])
    assert (released(plan), len(plan.create), steps(plan)) == (let_go, replacements, {"alone": "delete"})
    assert (plan.pod_group.name, plan.evicted_head) == ("demo-1", "uid-head")


@pytest.mark.parametrize(("state", "age", "let_go"), [("gated", 1, []), ("gated", 60, ["b"]), ("ready", 1, ["b"])])
def test_the_last_old_member_goes_once_kueue_knows_a_new_one(state, age, let_go):
    new = whole(state, created=NOW - age)[:2]
    assert released(plan_for(queued(), [*new, member("deleted and succeeded", name="b")])) == let_go


def test_a_cluster_that_queues_again_keeps_nothing():
    plan = plan_for(queued(with_group(TWO, replicas=1)).with_state(requeues=1), whole(), forecast=True)
    assert released(plan) == sorted(steps(plan)) == ["a", "b", "head"]
    assert (made(plan), plan.pod_group.name) == (["headgroup seated", "workers seated"], "")


def test_a_keeper_patches_no_pod_of_a_cluster_outside_the_queue():
    assert plan_for(record_of(TWO), [member("deleted and succeeded")], scope="upkeep").release == []


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (queued(with_group(TWO, replicas=5)), None),
        (queued(with_container(TWO, image="other", ports=[{"containerPort": 1}])), None),
        (queued(avoided_nodes=["node"]), None),
        (queued(with_container(TWO, resources={"requests": {"cpu": "0.05", "memory": "262144Ki"}})), None),
        (queued(ray_cluster(groups={"workers": 2, "more": 1})), None),
        (queued(with_group(TWO, replicas=1)), "a minimum of 1 in place of 2"),
        (queued(with_group(TWO, suspend=True)), "a minimum of 0"),
        (queued(ray_cluster(groups={})), "a minimum of 0"),
        (queued(with_group(TWO, numOfHosts=2)), "the requests or the placement"),
        (queued(with_container(TWO, resources={"limits": {"nvidia.com/gpu": "1"}})), "the requests"),
        (queued(queue="other"), QUEUE),
    ],
)
def test_what_a_workload_cannot_follow(record, cause):
    assert [cause in found for found in misfits(ADMITTED, record.spec)] == ([True] if cause else [])


def requeued(live, target, pods, consent=False):
    warnings = []
    snapshot = with_requeue(live, Snapshot(target, PodIndex.of(pods), now=NOW), warnings, consent=consent)
    return snapshot.record.state.requeues, len(warnings)


def test_queueing_again_takes_consent_only_where_work_could_be_lost():
    smaller = with_group(TWO, replicas=1)
    with pytest.raises(RayOpsError, match="allow_head_restart"):
        requeued(queued(), queued(smaller), whole())
    assert requeued(queued(), queued(smaller), whole(), consent=True) == (1, 0)
    assert requeued(queued(), queued(smaller), whole("gated")) == (1, 0)


def test_a_release_that_renders_other_requests_restarts_nothing():
    earlier = ADMITTED._replace(seats={name: seats._replace(role="old") for name, seats in ADMITTED.seats.items()})
    assert requeued(queued(), queued(), whole(seats=earlier.to_annotation()), consent=True) == (0, 1)


def test_the_queue_is_no_part_of_a_revision_and_a_role_is_pinned():
    spec = queued().spec
    outside = record_of(TWO).spec
    assert revision(spec, spec.head) == revision(outside, outside.head)
    # Running Workloads know their Pods by these.
    assert [role_of(spec, group) for group in (spec.head, *spec.groups)] == ["e51e88e4", "bb465e1b"]


@pytest.mark.parametrize("text", ["", "{}", "[1, 2, 3]", '[{}, {"a": 1}, "b"]'])
def test_a_damaged_annotation_is_no_pod_group(text):
    assert PodGroup.from_annotation(text) is None


@pytest.mark.parametrize(
    ("reasons", "said"),
    [
        ("Pending", "Pending"),
        ("Pending QuotaReserved Admitted", ""),
        ("Pending Admitted Preempted OwnerReferencesAdded", "Preempted"),
        ("Admitted EvictedDueToDeactivated", "EvictedDueToDeactivated"),
    ],
)
def test_a_workloads_last_verdict_is_its_reason(reasons, said):
    events = [
        {"metadata": {"resourceVersion": str(8 + at)}, "involvedObject": {"name": "a"}, "reason": one, "message": one}
        for at, one in enumerate(reasons.split())
    ]
    assert last_verdicts(reversed(events)) == {"a": said}
