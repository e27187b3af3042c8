"""Seeded random clusters: what no plan may ever do."""

import random

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.edit.changes import GroupChange
from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import NodeWork
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import DrainMark, PodIndex
from tests.support.manifests import ray_cluster
from tests.unit.plan.world import STATES, plan_for, pod, ray_with, record_of, steps

LIVE = ("ready", "unready", "starting", "unscheduled")


@pytest.mark.parametrize("seed", range(10))
def test_no_plan_removes_more_than_was_asked(seed):
    rng = random.Random(seed)
    for _ in range(100):
        states = rng.choices([*STATES, "draining", "ready", "ready"], k=rng.randint(0, 9))
        counted = sum(state not in ("terminating", "draining") for state in states)
        record = record_of(ray_cluster(groups={"workers": counted, "other": 1}))
        state_of = {pod(record, state): state for state in states}
        workers, other = list(state_of), pod(record, group="other")
        named = rng.choices([*(one.name for one in workers), "gone"], k=rng.randint(0, 4))
        replicas = rng.choice([None, rng.randint(0, 10)])
        change = GroupChange("workers", replicas, named)
        edited = change.apply(record, PodIndex.of([*workers, other])).record
        work = {one.name: NodeWork(tasks=("task",)) for one in workers if rng.random() < 0.3}

        plan = plan_for(edited, [*workers, other], ray_with(workers, work), forecast=True)

        going = set(steps(plan))
        unnamed = [one for one in workers if state_of[one] in LIVE and one.name not in named]
        allowed = 0 if replicas is None else max(len(unnamed) - replicas, 0)
        assert sum(one.name in going for one in unnamed) == allowed
        assert {one.name for one in workers if one.name in named and not one.terminating} <= going
        assert going <= {one.name for one in workers if not one.terminating}
        wanted = edited.spec.groups[0].replicas
        assert len(unnamed) - allowed + len(plan.create) == wanted
        shuffled = rng.sample([*workers, other], len(workers) + 1)
        assert set(steps(plan_for(edited, shuffled, ray_with(workers, work), forecast=True))) == going
        assert change.apply(edited, PodIndex.of(shuffled)).record == edited


@pytest.mark.parametrize("seed", range(10))
def test_a_rollout_keeps_its_bounds_and_ends_as_forecast(seed):
    rng = random.Random(seed)
    for _ in range(15):
        count, surge = rng.randint(1, 7), rng.randint(0, 3)
        unavailable = rng.randint(0 if surge else 1, 3)
        bounds = {"max_unavailable": str(unavailable), "max_surge": str(surge)}
        record = record_of(ray_cluster(groups={"workers": count}))
        pods = [pod(record, revision="old") for _ in range(count)]
        forecast = plan_for(record, pods, forecast=True, **bounds)
        left_ray, created, deleted = {}, 0, 0
        for _ in range(200):
            plan = plan_for(record, pods, ray_with(pods, **left_ray), **bounds)
            if not (plan.create or steps(plan) or plan.deferred):
                break
            created, deleted = created + len(plan.create), deleted + len(plan.delete)
            marks = {step.pod.name: DrainMark(step.node_id, step.reason, True) for step in plan.drain}
            pods = [one._replace(drain=marks.get(one.name, one.drain)) for one in pods]
            pods = [one for one in pods if steps(plan).get(one.name) != "delete"]
            pods += [pod(record, "starting") for _ in plan.create]
            assert len(pods) <= count + surge
            assert sum(one.ready and not one.drain for one in pods) >= count - unavailable
            left_ray |= {one.name: None for one in pods if one.drain and rng.random() < 0.5}
            pods = [one._replace(**STATES["ready"]) if rng.random() < 0.5 else one for one in pods]
        assert [one.revision == "old" for one in pods] == [False] * count
        assert (created, deleted) == (len(forecast.create), len(forecast.delete)) == (count, count)
