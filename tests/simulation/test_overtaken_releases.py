"""Releases that meet another edit, a suspension or a lost Pod before they have been judged."""

import pytest

from tests.simulation.cluster import kubelet
from tests.simulation.manifests import service
from tests.simulation.releases import FOUR, PAUSE, STEPS, WAYS, ends_with, record, serving, times_of
from tests.simulation.stories import outcomes, sends
from tests.support.clusters import summary

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("third", ["broken3", "failing3", "good3"])
def test_an_edit_does_not_accept_a_version_whose_counters_are_not_in(world, third):
    serving(world)
    world.start("ray_service", definition=service("failing2", groups=FOUR))
    world.until(lambda: times_of(world, "failing2"))
    world.finish(world.start("ray_service", definition=service(third, groups=FOUR)))
    assert outcomes(world, "ray_service_info", "shop")[1] == "failed"
    ends_with(world, "good3" if third == "good3" else "good1")


@pytest.mark.parametrize("way", WAYS)
def test_an_overtaken_bad_version_is_not_the_baseline(world, way):
    serving(world, keeper=False)
    world.run("ray_service", definition=service("failing2", groups=FOUR), wait=False)
    world.wait(60)
    world.failing("ray_service", definition=service("failing3", groups=FOUR, **WAYS[way]))
    ends_with(world, "good1")


def test_a_release_that_overtakes_one_whose_cluster_is_only_named_gets_its_own(world):
    serving(world, keeper=False)
    world.start("ray_service", definition=service("good2", "ray:2", FOUR), canary=STEPS)
    world.kill(world.catch(sends("POST", "configmaps", "-raycluster", by="task")))
    world.run("ray_service", definition=service("good3", "ray:3", FOUR), canary=STEPS, keeper=True)
    assert {kubelet.image_of(pod) for pod in world.pods()} == {"ray:3"}
    ends_with(world, "good3")


def test_a_version_that_nobody_waited_for_is_the_way_back_once_it_has_stood_up(world):
    serving(world, keeper=False)
    world.run("ray_service", definition=service("good2", groups=FOUR), wait=False)
    world.wait(60)
    world.failing("ray_service", definition=service("broken3", groups=FOUR))
    ends_with(world, "good2")


@pytest.mark.parametrize("change", [{"replicas": 1, "maxReplicas": 1}, {"suspend": True}], ids=["bounds", "suspended"])
def test_a_failure_in_place_restores_the_workers(world, change):
    groups = {"a": 2, "b": 2}
    serving(world, groups=groups)
    manifest = service("failing2", groups=groups)
    manifest["spec"]["rayClusterConfig"]["workerGroupSpecs"][1].update(change)
    world.failing("ray_service", definition=manifest)
    ends_with(world, "good1")


def test_a_third_spec_while_the_old_head_restarts_keeps_the_way_back(world):
    serving(world)
    world.run("ray_service", definition=service("good2", "ray:2", FOUR), canary=PAUSE)
    world.lose(world.pods(record(world).state["active"], "head")[0])
    world.failing("ray_service", definition=service("failing3", "ray:3", FOUR), canary=PAUSE)
    ends_with(world, "good1", is_lossless=False)


def test_where_the_old_cluster_never_comes_back_a_second_deploy_replaces_the_canary(world, monkeypatch):
    serving(world)
    world.run("ray_service", definition=service("good2", "ray:2", FOUR), canary=PAUSE)
    monkeypatch.setattr(kubelet, "MISSING", "ray:1")
    world.lose(world.pods(record(world).state["active"], "head")[0])
    options = {"definition": service("good3", "ray:3", FOUR), "wait_timeout": 30}
    assert "Another deploy replaces" in world.failing("ray_service", **options)["msg"]
    world.run("ray_service", **options)
    ends_with(world, "good3", is_lossless=False)


def test_an_old_cluster_that_cannot_be_repaired_does_not_hold_up_a_good_version(world, monkeypatch):
    serving(world)
    monkeypatch.setattr(kubelet, "MISSING", "ray:1")
    world.lose(world.pods(role="head")[0])
    world.wait(20)
    world.run("ray_service", definition=service("good2", "ray:2", FOUR), canary=STEPS, wait_timeout=60)
    ends_with(world, "good2", is_lossless=False)


def test_with_no_manifest_a_deleted_cluster_is_not_built_from_the_failed_revision(world):
    serving(world, keeper=False)
    world.failing("ray_service", definition=service("failing2", groups=FOUR))
    world.api.delete("configmaps", f"{record(world).state['active']}-raycluster")
    world.wait(40)
    assert "for want of a cluster" in world.failing("ray_service", name="shop")["msg"]
    world.run("ray_service", name="shop", revision="previous")
    assert (world.served("shop"), len(world.pods(role="worker"))) == ("good1", 4)


def test_a_suspension_during_the_analysis_does_not_accept_a_bad_version(world):
    serving(world)
    world.start("ray_service", definition=service("failing2", groups=FOUR))
    world.until(lambda: times_of(world, "failing2"))
    world.run("ray_service", name="shop", state="suspended")
    world.run("ray_service", name="shop", state="present")
    ends_with(world, "good1", is_lossless=False)


@pytest.mark.parametrize(
    "options",
    [
        {"name": "shop", "state": "aborted"},
        {"definition": service("good1", groups=FOUR)},
        {"definition": service("good3", "ray:3", FOUR), "canary": STEPS},
    ],
    ids=["abort", "old", "third"],
)
def test_going_down_the_steps_is_as_previewed(world, options):
    serving(world)
    world.run("ray_service", definition=service("good2", "ray:2", FOUR), canary={**PAUSE, "steps": [50]})
    foreseen = world.run("ray_service", check=True, **options)
    assert summary(world.run("ray_service", **options)) == summary(foreseen)


def test_the_keeper_withdraws_a_version_in_place_that_does_not_start_in_time(world):
    serving(world)
    world.run("ray_service", definition=service("slow2", groups=FOUR), wait=False, wait_timeout=10)
    world.wait(100)
    assert outcomes(world, "ray_service_info", "shop") == ["succeeded", "failed"]


@pytest.mark.parametrize("way", WAYS)
def test_a_bad_version_is_analysed_when_the_old_head_is_lost_just_before(world, way):
    serving(world)
    world.lose(world.pods(role="head")[0])
    world.failing("ray_service", definition=service("failing2", groups=FOUR, **WAYS[way]))
    ends_with(world, "good1", is_lossless=False)
