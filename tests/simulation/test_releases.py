"""New versions of a service under a steady load: good ones stay, bad ones go, and no request is lost on the way."""

import pytest

from tests.simulation.manifests import incremental, service
from tests.simulation.releases import FOUR, PAUSE, STEPS, WAYS, ends_with, record, serving, share_now, times_of
from tests.simulation.stories import outcomes, sends
from tests.support.clusters import condition, summary


@pytest.mark.parametrize("is_kept", [False, True], ids=["by a run", "by the keeper"])
@pytest.mark.parametrize("way", WAYS)
def test_a_version_that_answers_500_is_withdrawn(world, way, is_kept):
    serving(world, keeper=is_kept)
    definition = service("failing2", groups=FOUR, **WAYS[way])
    if is_kept:
        world.run("ray_service", definition=definition, wait=False)
        world.wait(60)
    else:
        message = world.failing("ray_service", definition=definition)["msg"]
        assert "with a 5xx status" in message
        assert "What serves now is revision 1 on RayCluster shop-" in message
    first, *_, last = times_of(world, "failing2")
    assert last - first < 30
    assert outcomes(world, "ray_service_info", "shop") == ["succeeded", "failed"]
    ends_with(world, "good1")


@pytest.mark.parametrize("way", WAYS)
def test_a_version_that_does_not_start_is_withdrawn_with_its_workers(world, way):
    serving(world)
    message = world.failing("ray_service", definition=service("broken2", groups={"a": 6}, **WAYS[way]))["msg"]
    assert "No module named 'broken2'" in message
    assert "What serves now is revision 1" in message
    ends_with(world, "good1")


def test_a_run_with_no_manifest_heals_what_served_and_leaves_the_failure_alone(world):
    serving(world, keeper=False)
    world.failing("ray_service", definition=service("failing2", groups=FOUR))
    world.lose(world.pods(role="head")[0])
    world.api.delete("services", "shop-serve-svc")
    healed_at = world.now

    assert "revision 1 goes on serving" in world.run("ray_service", name="shop")["warnings"][0]

    assert not world.traffic.total(healed_at)["failing2"]
    ends_with(world, "good1", is_lossless=False)


def test_a_service_that_was_suspended_after_a_failure_resumes_with_what_served(world):
    serving(world)
    world.failing("ray_service", definition=service("failing2", groups=FOUR))
    world.run("ray_service", name="shop", state="suspended")
    world.run("ray_service", name="shop", state="present")
    ends_with(world, "good1", is_lossless=False)


@pytest.mark.parametrize("way", WAYS)
def test_errors_that_the_old_version_has_too_withdraw_nothing(world, way):
    serving(world)
    world.wait(600)
    world.traffic.has_its_database = False
    world.wait(12)
    result = world.run("ray_service", definition=service("good2", groups=FOUR, **WAYS[way]))
    assert result["release"]["analysis"] == "passed"
    ends_with(world, "good2")


def test_an_earlier_bad_version_neither_hides_the_next_nor_is_held_against_a_good_one(world):
    serving(world)
    for version in ("failing2", "failing3"):
        world.failing("ray_service", definition=service(version, groups=FOUR))
    world.run("ray_service", definition=service("good4", groups=FOUR))
    ends_with(world, "good4")


def test_ten_deploys_of_an_application_that_fails_a_twentieth_are_kept(world):
    serving(world, "flaky1", groups={})
    for number in range(2, 12):
        image = f"ray:{number // 3}"
        assert world.run("ray_service", definition=service(f"flaky{number}", image))["release"]["analysis"] == "passed"
    ends_with(world, "flaky11", workers=0)


def test_latency_counts_only_on_request(world):
    serving(world)
    slow = service("sluggish2", groups=FOUR)
    assert "against 10 ms" in world.failing("ray_service", definition=slow, analysis={"max_latency_ratio": 2})["msg"]
    world.run("ray_service", definition=slow)
    ends_with(world, "sluggish2")


@pytest.mark.parametrize("way", WAYS)
def test_a_service_with_no_traffic_is_not_held_up(world, way):
    world.run("ray_service", definition=service("good1", delay=0))
    began = world.now
    result = world.run("ray_service", definition=service("good2", delay=0, **WAYS[way]), analysis={"seconds": 300})
    assert "Nothing was measured of the new version, because the service has no traffic." in result["notes"]
    assert world.now - began < 20


def test_with_a_smoke_test_no_request_reaches_a_bad_version(world):
    serving(world)
    message = world.failing("ray_service", definition=service("failing2", groups=FOUR), smoke_test={})["msg"]
    assert "answered GET / with status 500" in message
    assert times_of(world, "failing2") == []
    ends_with(world, "good1")


def test_a_canary_keeps_a_bad_version_from_most_requests(world):
    serving(world)
    world.failing("ray_service", definition=service("failing2", groups=FOUR), canary={})
    exposed = [one.requests for one in world.traffic.seconds if one.requests["failing2"]]
    assert sum(one["failing2"] for one in exposed) < sum(one.total() for one in exposed) / 5
    ends_with(world, "good1")


@pytest.mark.parametrize("is_kept", [False, True], ids=["by a run", "by the keeper"])
@pytest.mark.parametrize("autoscales", [False, True])
def test_an_upgrade_in_steps_fits_the_surge_and_is_as_previewed(world, is_kept, autoscales):
    def definition(version, image):
        manifest = service(version, image, FOUR, upgradeStrategy=incremental(25, 25))
        manifest["spec"]["rayClusterConfig"]["enableInTreeAutoscaling"] = autoscales
        return manifest

    world.run("ray_service", definition=definition("good1", "ray:1"), keeper=True)
    world.traffic.start()
    world.limit("pods", room=2)
    preview = world.run("ray_service", definition=definition("good2", "ray:2"), check=True)
    assert preview["release"]["peak"] == {"pods": 7, "cpu": str(7 + autoscales), "memory": f"{14 + autoscales}Gi"}

    result = world.run("ray_service", definition=definition("good2", "ray:2"), wait=not is_kept)

    assert is_kept or summary(result) == summary(preview)
    world.until(lambda: len(world.records("raycluster")) == 1, 300)
    steps = world.run("ray_service_info", name="shop")["services"][0]["release"]["steps"]
    assert [(step["traffic"], step["old_capacity"]) for step in steps] == [(25, 100), (50, 75), (75, 50), (100, 25)]
    assert (abs(steps[0]["measured"] - 100 * 2 / 7) < 2, steps[-1]["measured"]) == (True, 100)
    assert len([one for one in world.traffic.seconds if len(one.requests) == 2]) > 30
    assert len(world.ray.drains) >= 3
    ends_with(world, "good2")


def test_steps_that_cannot_fit_the_quota_are_refused_before_any_write(world):
    serving(world, keeper=False)
    world.limit("pods", room=2)
    writes = len(world.store.changes)
    for definition, canary in (
        (service("good2", groups=FOUR), {"max_surge": 50}),
        (service("good2", groups={"a": 7}), {}),
    ):
        assert "would have exceeded quota" in world.failing("ray_service", definition=definition, canary=canary)["msg"]
    assert len(world.store.changes) == writes


def test_a_pause_holds_until_a_promotion(world):
    serving(world)
    options = {"definition": service("good2", groups=FOUR), "canary": PAUSE}
    assert world.run("ray_service", **options)["release"]["state"] == "paused"
    world.wait(200)
    assert not world.run("ray_service", **options)["changed"]
    assert not world.run("ray_service", name="shop")["changed"]
    assert (share_now(world), condition(record(world).status, "UpgradePaused")["status"]) == (25, "True")

    foreseen = world.run("ray_service", name="shop", state="promoted", check=True)
    assert summary(world.run("ray_service", name="shop", state="promoted")) == summary(foreseen)

    assert not world.run("ray_service", name="shop", state="promoted")["changed"]
    ends_with(world, "good2")


def test_a_promotion_fails_once_the_keeper_has_withdrawn_the_canary(world):
    world.run("ray_service", definition=service("good1", groups=FOUR), keeper=True)
    world.run("ray_service", definition=service("failing2", groups=FOUR), canary=PAUSE)
    world.traffic.start()
    world.wait(90)
    assert "with a 5xx status" in world.failing("ray_service", name="shop", state="promoted")["msg"]
    ends_with(world, "good1")


def upgrading(world, share):
    """Under a quota that leaves only the surge."""
    serving(world)
    world.limit("pods", room=2)
    run = world.start("ray_service", definition=service("good2", "ray:2", FOUR), canary=STEPS)
    world.until(lambda: share_now(world) == share, 300)
    world.wait(2)
    return run


SHARES = pytest.mark.parametrize("share", [0, 25, 50, 75, 100])


@SHARES
def test_an_abort_goes_down_the_steps(world, share):
    deploy = upgrading(world, share)
    assert world.run("ray_service", name="shop", state="aborted")["release"]["state"] == "failed"
    assert "aborted" in world.finish(deploy).message
    assert not world.run("ray_service", name="shop", state="aborted")["changed"]
    ends_with(world, "good1")


@SHARES
def test_the_keeper_goes_on_after_a_killed_run(world, share):
    world.kill(upgrading(world, share).actor)
    world.wait(300)
    ends_with(world, "good2")


@pytest.mark.parametrize("share", [25, 75])
@pytest.mark.parametrize(("version", "image"), [("good1", "ray:1"), ("good3", "ray:3")], ids=["old", "third"])
def test_another_spec_halfway_first_undoes_the_steps(world, share, version, image):
    upgrading(world, share)
    world.run("ray_service", definition=service(version, image, FOUR), canary=STEPS)
    ends_with(world, version)


def test_the_same_spec_again_during_an_abort_starts_anew(world):
    upgrading(world, 75)
    world.start("ray_service", name="shop", state="aborted")
    world.until(lambda: share_now(world) == 50)
    world.run("ray_service", definition=service("good2", "ray:2", FOUR), canary=STEPS)
    ends_with(world, "good2")


def test_a_rollback_after_the_steps_brings_the_shrunken_cluster_back_to_size(world):
    serving(world, delay=600)
    world.start("ray_service", definition=service("good2", "ray:2", FOUR, delay=600), canary=STEPS)
    world.until(lambda: record(world).state.get("retired"), 300)
    (old,) = record(world).state["retired"]
    world.run("ray_service", name="shop", revision="previous")
    assert world.selected("shop") == old
    ends_with(world, "good1")


def test_a_suspension_halfway_leaves_nothing_and_resumes_with_the_old_version(world):
    upgrading(world, 50)
    world.run("ray_service", name="shop", state="suspended")
    assert world.pods() == []
    world.run("ray_service", name="shop", state="present")
    ends_with(world, "good1", is_lossless=False)


@pytest.mark.parametrize("side", ["active", "pending"])
@pytest.mark.parametrize("share", [25, 75])
def test_after_a_lost_head_the_other_cluster_answers_and_the_steps_go_on(world, share, side):
    deploy = upgrading(world, share)
    world.lose(world.pods(record(world).state[side], "head")[0])
    assert world.finish(deploy).has_succeeded, deploy.message
    assert len([one for one in world.traffic.seconds if one.requests[None]]) <= 3
    ends_with(world, "good2", is_lossless=False)


def test_a_version_that_turns_bad_late_gives_the_old_cluster_its_workers_back(world):
    world.run("ray_service", definition=service("good1", groups=FOUR), keeper=True)
    world.limit("pods", room=2)
    deploy = world.start("ray_service", definition=service("failing2", groups=FOUR), canary={**STEPS, "interval": 40})
    world.until(lambda: share_now(world) == 75, 300)
    world.traffic.start()
    assert "What serves now is revision 1" in world.finish(deploy).message
    ends_with(world, "good1")


def test_the_keeper_never_sends_a_withdrawn_version_again(world):
    serving(world)
    world.start("ray_service", definition=service("failing2", groups=FOUR))
    world.kill(world.catch(sends("PUT", "/serve/", "failing2"), after=True))
    world.wait(60)
    sent = len(world.ray.serve_configs)
    world.lose(world.pods(role="head")[0])
    world.wait(60)
    assert "failing2" not in str(world.ray.serve_configs[sent:])
    ends_with(world, "good1", is_lossless=False)


@pytest.mark.parametrize("version", ["failing2", "good2"], ids=["withdrawn", "paused"])
def test_a_setting_with_no_manifest_does_not_release_the_stored_version_anew(world, version):
    serving(world)
    options = {"smoke_test": {}, "canary": PAUSE}
    world.finish(world.start("ray_service", definition=service(version, groups=FOUR), **options))
    assert "would start that anew" in world.failing("ray_service", name="shop", cluster_domain="cluster.local")["msg"]
    world.run("ray_service", name="shop", state="aborted")
    ends_with(world, "good1")


def test_a_second_run_adds_a_smoke_test_while_there_is_time_and_else_warns(world):
    serving(world, keeper=False)
    bad = service("failing2", "ray:2", FOUR)
    world.start("ray_service", definition=bad)
    world.kill(world.catch(sends("POST", "/pods")))
    world.failing("ray_service", definition=bad, smoke_test={})
    assert times_of(world, "failing2") == []

    killed = world.start("ray_service", definition=bad)
    world.until(lambda: times_of(world, "failing2"))
    world.kill(killed.actor)
    assert "smoke_test: has no effect" in world.failing("ray_service", definition=bad, smoke_test={})["warnings"][0]


def test_a_suspension_and_a_resume_do_not_promote_a_paused_canary(world):
    serving(world)
    world.run("ray_service", definition=service("good2", groups=FOUR), canary=PAUSE)
    world.run("ray_service", name="shop", state="suspended")
    assert "canary has no effect" in str(world.run("ray_service", name="shop", state="present", canary={})["notes"])
    ends_with(world, "good1", is_lossless=False)
