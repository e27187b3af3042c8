"""What failed stays failed, and what worked is remembered."""

import pytest

from tests.simulation.cluster.kubelet import image_of
from tests.simulation.manifests import IMAGE, cluster, cron_job, job, service
from tests.simulation.stories import all_ends_well, outcomes, ran, tick_job


def test_a_new_head_gets_the_last_config_that_served(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    world.failing("ray_service", definition=service("broken2"))
    world.wait(60)

    world.lose(*world.pods(role="head"))
    world.wait(60)

    assert world.served("shop") == "good1"
    all_ends_well(world)


def test_an_upgrade_that_timed_out_does_not_go_live_later(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    old = world.selected("shop")
    world.failing("ray_service", definition=service("slow2", "ray:2"), wait_timeout=15)

    world.wait(120)

    assert (world.selected("shop"), world.served("shop")) == (old, "good1")
    all_ends_well(world)


def test_a_rollback_passes_over_a_version_that_failed(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    world.failing("ray_service", definition=service("broken2", "ray:2"))
    world.run("ray_service", definition=service("good3", "ray:3"))

    rollback = world.start("ray_service", name="shop", revision="previous")
    world.until(lambda: rollback.is_over or not world.served("shop"))

    assert rollback.has_succeeded, rollback.message
    assert world.served("shop") == "good1"
    all_ends_well(world)


def test_a_tick_with_a_wrong_image_fails_and_the_schedule_goes_on(world):
    schedule = "1,4,5 * * * *"
    world.run("ray_cron_job", definition=cron_job(schedule, image="ray:missing"), keeper_image=IMAGE)
    world.until(world.pods)
    world.run("ray_cron_job", definition=cron_job(schedule), keeper_image=IMAGE)

    world.wait(300)

    assert world.record(f"{tick_job(1)}-rayjob").phase == "Failed"
    assert ran(world) == [(tick_job(4), "SUCCEEDED"), (tick_job(5), "SUCCEEDED")]
    all_ends_well(world)


def test_scaling_a_broken_group_to_zero_does_not_make_its_revision_good(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 1}))
    world.failing("ray_cluster", definition=cluster(groups={"a": (1, "ray:missing")}))
    world.run("ray_worker_group", cluster="main", name="a", replicas=0)
    world.run("ray_cluster", definition=cluster(groups={"a": (2, "ray:3")}))
    found = outcomes(world, "ray_cluster_info", "main")

    rollback = world.finish(world.start("ray_cluster", name="main", revision="previous"))

    assert (found, rollback.message) == (["succeeded", "failed", "succeeded"], "")


def test_a_default_rollback_leaves_a_rollback_that_failed(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    world.failing("ray_service", definition=service("broken2", "ray:2"))
    world.run("ray_service", definition=service("good3", "ray:3"))
    world.failing("ray_service", name="shop", revision="2")

    world.run("ray_service", name="shop", revision="previous")

    assert world.served("shop") == "good3"


def test_a_default_rollback_of_a_cluster_leaves_a_rollback_that_failed(world):
    world.run("ray_cluster", definition=cluster())
    world.failing("ray_cluster", definition=cluster("ray:missing"))
    world.run("ray_cluster", definition=cluster("ray:3"))
    world.failing("ray_cluster", name="main", revision="2")

    world.run("ray_cluster", name="main", revision="previous")

    assert [*map(image_of, world.ready(group="a"))] == ["ray:3"]


def test_the_last_revision_that_worked_outlasts_ten_failures(world):
    world.run("ray_service", definition=service("good1"))
    for number in range(2, 14):
        world.failing("ray_service", definition=service(f"broken{number}"))
    assert outcomes(world, "ray_service_info", "shop") == ["succeeded", *["failed"] * 10]

    world.run("ray_service", name="shop", revision="previous")

    assert world.served("shop") == "good1"
    world.run("ray_service", definition=service("good2"))
    assert len(world.store.list("secrets", "rayops.k8s/revision-of")) == 9


def test_a_failed_change_does_not_keep_a_new_head_out_of_the_serve_service(world):
    world.run("ray_service", definition=service("good1"), keeper=True)
    changed = service("broken2", "ray:2", groups={"a": 1})
    changed["spec"]["excludeHeadPodFromServeSvc"] = True
    world.failing("ray_service", definition=changed)
    active = world.selected("shop")

    world.lose(*world.pods(active, "head"))
    world.wait(120)

    assert [pod["metadata"]["labels"].get("ray.io/serve") for pod in world.ready(active)] == ["true"]


def test_a_run_that_does_not_wait_keeps_the_retired_cluster_while_the_active_one_does_not_serve(world):
    world.run("ray_service", definition=service("good1", delay=30), keeper=False)
    old, upgrade = world.selected("shop"), service("slow2", "ray:2", delay=30)
    world.run("ray_service", definition=upgrade, wait=False)
    world.wait(60)
    world.lose(*world.pods(world.selected("shop"), "head"))

    world.run("ray_service", definition=upgrade, wait=False)

    assert world.served("shop") or world.ready(old)


def test_a_suspension_leaves_a_failed_revision_failed(world):
    world.run("ray_service", definition=service("good1"))
    world.failing("ray_service", definition=service("broken2"))

    world.run("ray_service", name="shop", state="suspended")

    assert outcomes(world, "ray_service_info", "shop") == ["succeeded", "failed"]


def test_moving_the_head_does_not_go_on_with_a_failed_rollout(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 3}), keeper=True)
    world.failing("ray_cluster", definition=cluster(groups={"a": (3, "ray:missing")}))
    node = world.pods(role="head")[0]["spec"]["nodeName"]

    refusal = world.failing("ray_evacuate", cluster="main", nodes=[node], allow_head_restart=True)
    world.wait(120)

    assert (refusal["actions"], "Roll back or deploy first" in refusal["msg"]) == ([], True)
    assert [*map(image_of, world.ready(group="a"))].count(IMAGE) >= 2, [*map(image_of, world.pods(group="a"))]


@pytest.mark.parametrize("trouble", ["suspended", "pods", "configmaps"])
def test_a_cron_jobs_job_that_cannot_start_fails_after_wait_timeout(world, trouble):
    on = "main" if trouble == "suspended" else None
    if on:
        world.run("ray_cluster", definition=cluster())
    world.run("ray_cron_job", definition=cron_job("1 * * * *", on=on), wait_timeout=30)
    if on:
        world.run("ray_cluster", name="main", state="suspended")
    else:
        world.limit(trouble, int(trouble == "configmaps"))
    world.until(lambda: world.record(f"{tick_job(1)}-rayjob"))
    world.wait(120)

    assert world.record(f"{tick_job(1)}-rayjob").phase == "Failed"


def test_a_task_that_only_watches_does_not_fail_anothers_retry(world, tmp_path):
    (tmp_path / "train.py").write_text("print('training')\n")
    definition = job(seconds=10, exit_code=1, backoffLimit=1, image="ray:slow")
    first = world.start("ray_job", definition=definition, working_dir=str(tmp_path), keeper=False)
    world.until(lambda: world.ray.jobs)
    watcher = world.start("ray_job", name="train")
    world.wait(3)
    world.pause(watcher.actor, 20)
    world.finish(first)

    assert len(ran(world)) == 2, first.message


def test_a_restart_that_failed_does_not_go_on(world):
    world.run("ray_job", definition=job(seconds=1000), keeper=True, wait=False)
    world.kubelet.ends_pods = False
    world.failing("ray_job", definition=job(seconds=3), allow_restart=True, cluster_timeout=10)

    world.kubelet.ends_pods = True
    world.wait(90)

    assert len(ran(world)) == 1
    assert "is not torn down" in world.record("train-rayjob").status["message"]
