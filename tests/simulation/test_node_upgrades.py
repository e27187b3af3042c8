"""Evictions and cordons."""

import pytest

from tests.simulation.cluster.kubelet import NODES, is_ready
from tests.simulation.manifests import cluster, service
from tests.simulation.stories import all_ends_well


def node_of(pod):
    return pod["spec"].get("nodeName")


@pytest.fixture
def worker(world):
    world.api.rbac.keeper_reads_nodes = True
    world.run("ray_cluster", definition=cluster())
    world.wait(20)
    return world.ready(role="worker")[0]


def test_the_replacement_starts_while_an_evicted_worker_finishes(world, worker):
    world.disruptions.start_task(worker, 100)
    assert world.disruptions.evict(worker)

    world.until(lambda: world.ready(role="worker"), seconds=10)
    assert len(world.pods(role="worker")) == 2
    all_ends_well(world)


def test_a_worker_leaves_a_cordoned_node_only_after_its_replacement_and_its_task(world, worker):
    world.disruptions.start_task(worker, 100)
    world.disruptions.cordon(node_of(worker))

    world.until(lambda: world.ray.drains, seconds=20)
    assert len(world.ready(role="worker")) == 2
    assert world.run("ray_cluster", name="main", drain_timeout=5)["actions"] == []
    all_ends_well(world)
    assert [node_of(pod) != node_of(worker) for pod in world.pods(role="worker")] == [True]


def test_with_no_room_elsewhere_it_stays_and_an_uncordon_takes_the_replacement_back(world, worker):
    for node in NODES:
        world.disruptions.cordon(node)
    world.wait(60)
    assert (world.ray.drains, [*map(is_ready, world.pods(role="worker"))].count(False)) == ([], 1)
    assert world.run("ray_cluster", name="main", wait_timeout=5)["actions"] == []

    world.disruptions.cordon(node_of(worker), undo=True)
    all_ends_well(world)
    assert [pod.uid for pod in world.pods(role="worker")] == [worker.uid]


def test_a_worker_with_an_actor_stays_on_a_cordoned_node_until_that_has_ended(world, worker):
    world.disruptions.start_task(worker, 100, "actors")
    world.disruptions.cordon(node_of(worker))
    world.wait(90)
    assert (world.ray.drains, len(world.ready(role="worker"))) == ([], 2)
    all_ends_well(world)


def test_without_the_right_to_nodes_a_cordon_moves_nothing(world):
    world.run("ray_cluster", definition=cluster())
    before = world.pods(role="worker")
    world.disruptions.cordon(node_of(before[0]))
    all_ends_well(world)
    assert world.pods(role="worker") == before


@pytest.mark.parametrize("has_room", [True, False])
def test_a_services_workers_are_evicted_one_at_a_time_and_the_drain_ends(world, has_room):
    world.run("ray_service", definition=service("good1", groups={"a": 3}))
    world.wait(20)
    workers = world.ready(role="worker")
    for pod in workers:
        world.disruptions.start_task(pod, 30)
    for node in () if has_room else NODES:
        world.disruptions.cordon(node)

    assert [*map(world.disruptions.evict, workers)] == [True, False, False]
    world.wait(10)
    assert not world.disruptions.evict(workers[1])
    for _ in range(30):
        world.wait(5)
        is_over = all([*map(world.disruptions.evict, workers)])
    assert is_over


def test_protect_from_drain_holds_what_has_work_beside_a_budget_of_the_users(world):
    options = {"protect_from_drain": True, "pod_disruption_budget": {"max_unavailable": 1}}
    world.run("ray_cluster", definition=cluster(groups={"a": 3}), **options)
    (head,), (busy, *idle) = world.ready(role="head"), world.ready(role="worker")
    world.disruptions.start_task(busy, 60)
    world.wait(25)

    assert [*map(world.disruptions.evict, [head, busy, *idle])] == [False, False, True, False]
    world.wait(45)
    assert [*map(world.disruptions.evict, [busy, head])] == [True, True]
    all_ends_well(world)


@pytest.mark.parametrize("consent", [{"force": True}, {"drain_notice": 10}])
def test_a_scale_down_takes_a_worker_whose_move_waits_for_an_actor(world, worker, consent):
    world.disruptions.start_task(worker, 1000, "actors")
    world.disruptions.cordon(node_of(worker))
    world.wait(20)

    world.run("ray_worker_group", cluster="main", replicas=0, drain_timeout=5, **consent)

    world.until(lambda: not world.pods(role="worker"), seconds=5)


def test_a_move_with_no_quota_for_its_replacement_fails_no_deploy(world, worker):
    world.limit("pods")
    world.disruptions.cordon(node_of(worker))
    world.wait(20)
    assert world.run("ray_cluster", definition=cluster())["actions"] == []


def test_a_worker_that_is_stuck_on_a_lost_node_blocks_no_drain_for_ever(world):
    world.run("ray_service", definition=service("good1", groups={"a": 2}))
    world.wait(20)
    stuck, other = world.ready(role="worker")
    world.kubelet.ends_pods = False
    assert world.disruptions.evict(stuck)
    world.wait(700)
    assert world.disruptions.evict(other)


def test_the_default_budget_gives_way_to_one_that_is_made_after_the_deploy(world):
    world.run("ray_service", definition=service("good1", groups={"a": 2}))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"ray.io/node-type": "worker"}}}
    world.api.create("poddisruptionbudgets", {"metadata": {"name": "mine"}, "spec": spec})

    world.until(lambda: [one.name for one in world.store.list("poddisruptionbudgets")] == ["mine"], seconds=90)
    refused = world.failing("ray_service", definition=service("good1", groups={"a": 2}), protect_from_drain=True)
    assert "second budget beside PodDisruptionBudget mine" in refused["msg"]


def test_pods_name_no_controller_once_the_keeper_is_removed_and_it_stays_away(world, worker):
    world.run("ray_keeper", state="absent")
    assert {pod["metadata"]["ownerReferences"][0]["controller"] for pod in world.pods()} == {False}
    assert world.run("ray_cluster", definition=cluster())["actions"] == []
