"""With default settings, the keeper ends what a run has begun on a cluster, and repairs what goes missing."""

import pytest

from tests.simulation.cluster.kubelet import MISSING, NODES, image_of
from tests.simulation.manifests import IMAGE, cluster, job, service
from tests.simulation.stories import all_ends_well, outcomes, ran, sends


def killed_in_its_first_drain(world, module, **options):
    run = world.start(module, **options)
    world.catch(sends("PATCH", "/pods/", 'accepted\\": true', by="task"), after=True)
    world.kill(run.actor)


def busy_cluster(world, workers, seconds=60, kind="tasks"):
    world.run("ray_cluster", definition=cluster(groups={"a": workers}))
    for pod in world.ready(role="worker"):
        world.disruptions.start_task(pod, seconds, kind)


def fewest_workers(world, since):
    live, counts = set(), []
    for change in (one for one in world.store.changes if one.object.labels.get("ray.io/node-type") == "worker"):
        (live.add if change.after and not change.after.is_terminating else live.discard)(change.object.uid)
        counts += [len(live)] if change.time > since else []
    return min(counts)


def test_a_killed_rollout_ends_within_its_bounds_and_loses_no_task(world):
    busy_cluster(world, 3)
    start = world.now
    killed_in_its_first_drain(
        world, "ray_cluster", definition=cluster("ray:2", {"a": 3}), max_unavailable=0, max_surge=1
    )
    all_ends_well(world)

    assert [*map(image_of, world.ready(role="worker"))] == ["ray:2"] * 3
    assert (fewest_workers(world, start), outcomes(world, "ray_cluster_info", "main")[-1]) == (3, "succeeded")


@pytest.mark.parametrize(
    ("options", "left", "is_lost"),
    [({}, 2, False), ({"force": True}, 0, True), ({"drain_notice": 20}, 0, True)],
    ids=["waits", "force", "notice"],
)
def test_a_killed_scale_down_ends_actors_only_with_the_stored_consent(world, options, left, is_lost):
    busy_cluster(world, 2, seconds=200, kind="actors")
    run = world.start("ray_worker_group", cluster="main", replicas=0, drain_timeout=30, **options)
    world.kill(world.catch(sends("PUT", "/main-raycluster", by=run.actor.name), after=True))
    world.wait(210)

    assert (len(world.pods(role="worker")), [task.is_lost for task in world.disruptions.tasks]) == (left, [is_lost] * 2)
    assert world.record("main-raycluster").has_failed_operation != is_lost


def test_a_killed_rollout_to_a_broken_image_fails_and_goes_no_further(world):
    busy_cluster(world, 3, seconds=10)
    killed_in_its_first_drain(world, "ray_cluster", definition=cluster(f"ray:{MISSING}", {"a": 3}))
    all_ends_well(world)

    assert [*map(image_of, world.ready(role="worker"))] == [IMAGE] * 2
    assert outcomes(world, "ray_cluster_info", "main")[-1] == "failed"


def test_a_head_is_restarted_on_the_consent_of_a_run_that_has_died(world):
    world.run("ray_cluster", definition=cluster())
    world.start("ray_cluster", definition=cluster("ray:2", head_image="ray:2"), allow_head_restart=True)
    world.kill(world.catch(sends("PUT", "/main-raycluster", "head_restart"), after=True))
    all_ends_well(world)

    assert [*map(image_of, world.ready("main"))] == ["ray:2"] * 2


def test_a_first_deploy_that_dies_before_its_service_is_built(world):
    world.start("ray_cluster", definition=cluster())
    world.kill(world.catch(sends("POST", "/rolebindings", "main-keeper-rights"), after=True))
    assert not world.store.list("services")
    all_ends_well(world)

    assert (len(world.ready("main")), len(world.store.list("services"))) == (2, 1)


def test_a_deleted_service_returns(world):
    world.run("ray_cluster", definition=cluster())
    world.api.delete("services", "main-head-svc")
    world.until(lambda: world.store.get("services", "main-head-svc"))
    all_ends_well(world)


@pytest.mark.parametrize("replicas", [0, 3])
def test_a_killed_change_of_a_services_workers_ends(world, replicas):
    world.run("ray_service", definition=service("good1", groups={"a": 1, "b": 2}))
    world.start("ray_service", definition=service("good1", groups={"a": 1, "b": replicas}))
    world.kill(world.catch(sends("PUT", "/shop-rayservice", by="task"), after=True))
    all_ends_well(world)

    assert len(world.pods(group="b")) == replicas


def test_a_killed_change_of_a_jobs_workers_ends(world):
    world.run("ray_job", definition=job(seconds=300, groups={"a": 2}), wait=False)
    world.start("ray_job", definition=job(seconds=300, groups={"a": 1}), wait=False)
    world.kill(world.catch(sends("PUT", "/train-rayjob", by="task"), after=True))
    world.until(lambda: len(world.pods(role="worker")) == 1)
    all_ends_well(world)

    assert ran(world) == [("train", "SUCCEEDED")]


def test_actors_get_their_notice_whatever_drain_timeout_is(world):
    busy_cluster(world, 1, seconds=1000, kind="actors")
    options, start = {"cluster": "main", "replicas": 0, "drain_timeout": 5}, world.now
    assert "no drain_notice is given" in world.failing("ray_worker_group", **options)["msg"]
    assert world.ray.drains == []

    start = world.now
    world.run("ray_worker_group", drain_notice=60, **options)

    assert 60 < world.now - start < 75
    assert any(b'"notice": 60' in request.body for request in world.network.requests)


def warnings(world):
    return [event["reason"] for event in world.store.list("events") if event["type"] == "Warning"]


def test_a_lifetime_ends_a_busy_cluster_after_a_warning_and_only_another_value_extends_it(world):
    world.run("ray_cluster", definition=cluster(), lifetime=300)
    world.keep_busy("main", 5000)
    world.wait(260)
    assert (warnings(world), world.run("ray_cluster", name="main", lifetime=300)["actions"]) == ([], [])
    world.wait(20)
    assert warnings(world) == ["LifetimeEnding"]

    world.run("ray_cluster", name="main", lifetime=400)
    world.wait(390)
    assert (len(world.ready("main")), warnings(world)) == (2, ["LifetimeEnding"] * 2)
    world.until(lambda: not world.records(), seconds=30)
    all_ends_well(world)


def test_a_keeper_that_was_away_still_warns_first(world):
    world.run("ray_cluster", definition=cluster(), lifetime=300)
    world.keepers.stay_down = True
    world.kill(*world.keepers.running)
    world.wait(400)
    world.keepers.stay_down = False
    world.wait(25)
    assert (len(world.ready("main")), warnings(world)) == (2, ["LifetimeEnding"])
    world.until(lambda: not world.records(), seconds=30)


def test_one_mistyped_image_does_not_cost_the_namespace_its_keeper(world):
    world.failing("ray_cluster", definition=cluster(head_image=f"ray:{MISSING}"), wait_timeout=20)
    world.run("ray_cluster", name="other", definition=cluster())
    world.until(lambda: world.keepers.running, seconds=20)


def test_a_default_keeper_that_cannot_start_draws_a_warning_and_a_waiting_task_heals(world):
    options = {"keeper_image": f"ray:{MISSING}"}
    world.run("ray_cluster", definition=cluster(), **options)
    world.wait(130)
    assert "Nothing heals between runs" in "".join(world.run("ray_cluster", name="main")["warnings"])

    world.start("ray_job", definition=job(seconds=100, groups={"a": 1}), **options)
    world.until(lambda: world.ray.jobs)
    own = world.ray.jobs[0].head.cluster
    world.lose(*world.pods(own, "worker"))
    world.until(lambda: world.ready(own, "worker"), seconds=30)


def test_a_keeper_that_is_restarting_does_not_follow_a_service_to_a_broken_image(world):
    world.run("ray_service", definition=service("good1"))
    world.wait(5)
    run = world.start("ray_service", definition=service("good1", f"ray:{MISSING}"), wait_timeout=20)
    world.catch(sends("PUT", "/shop-rayservice", by="task"), after=True)
    for node in NODES:
        world.disruptions.cordon(node)
    world.kill(world.keepers.cut_off())
    world.resume(run.actor)
    world.finish(run)

    assert image_of(world.store.get("deployments", "rayops-keeper")["spec"]["template"]) == IMAGE
