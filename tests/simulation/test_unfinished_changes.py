"""An unfinished change has an owner."""

import pytest

from tests.simulation.cluster.kubelet import image_of
from tests.simulation.machine.product import product
from tests.simulation.manifests import DELETES_ITSELF, IMAGE, cluster, cron_job, job, service
from tests.simulation.stories import all_ends_well, ran, sends, tick_job


@pytest.mark.parametrize(
    ("module", "options", "in_b"),
    [("ray_evacuate", {"nodes": ["node-z"]}, 1), ("ray_worker_group", {"name": "b", "replicas": 2}, 2)],
)
def test_a_rollout_and_an_unrelated_change_both_finish(world, module, options, in_b):
    world.run("ray_cluster", definition=cluster(groups={"a": 3, "b": 1}))
    rollout = world.start("ray_cluster", definition=cluster(groups={"a": (3, "ray:2"), "b": 1}))
    world.until(lambda: "ray:2" in map(image_of, world.pods()))

    world.run(module, cluster="main", **options)

    assert world.finish(rollout).has_succeeded, rollout.message
    assert [*map(image_of, world.ready(group="a"))] == ["ray:2"] * 3
    assert [*map(image_of, world.ready(group="b"))] == [IMAGE] * in_b


def test_a_task_reports_a_job_that_has_a_large_log_and_deletes_itself(world, tmp_path):
    definition = job(log_bytes=25_000_000, deletionStrategy=DELETES_ITSELF)

    result = world.run("ray_job", definition=definition, keeper=True, log_dest=str(tmp_path / "log"))

    assert result["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert (tmp_path / "log").read_text() == world.ray.jobs[0].job.log
    assert not world.records()
    all_ends_well(world)


def test_the_next_run_heals_a_jobs_pods_once_a_killed_runs_lease_has_lapsed(world):
    world.start("ray_job", definition=job(seconds=100, groups={"a": 1}), keeper=False)
    world.until(lambda: world.ray.jobs)
    world.lose(*world.pods(role="worker"))
    world.kill(world.catch(sends("POST", "/pods", "-worker-")))
    assert world.store.list("leases")

    world.start("ray_job", name="train")

    world.until(lambda: world.ready(role="worker"), seconds=45)
    all_ends_well(world)


def test_the_keeper_makes_a_jobs_pods_once_a_killed_runs_lease_has_lapsed(world):
    world.start("ray_job", definition=job(groups={"a": 1}), keeper=True)

    world.kill(world.catch(sends("POST", "/pods", "-worker-")))

    assert world.store.list("leases")
    world.until(lambda: world.ready(role="worker"), seconds=45)
    all_ends_well(world)
    assert ran(world) == [("train", "SUCCEEDED")]


@pytest.mark.parametrize(
    ("module", "definition", "options"),
    [
        ("ray_cluster", cluster(), {}),
        ("ray_job", job(seconds=1000), {"wait": False}),
        ("ray_service", service("good1"), {}),
        ("ray_cron_job", cron_job("1 * * * *", seconds=1000), {}),
    ],
    ids=["cluster", "job", "service", "cron job"],
)
def test_the_keeper_finishes_a_teardown_that_was_killed(world, module, definition, options):
    world.run(module, definition=definition, keeper=True, **options)
    world.wait(45)

    world.start(module, name=definition["metadata"]["name"], state="absent")
    world.kill(world.catch(sends("PUT", "/configmaps/", "deleting", by="task"), after=True))
    world.wait(90)

    assert [obj.name for obj in world.store.by_uid.values() if obj["kind"] not in ("Event", "Node")] == []


def test_a_tick_that_a_quota_refuses_holds_up_no_running_job(world):
    definition = cron_job("1,2,6 * * * *", seconds=70, shutdownAfterJobFinishes=True)
    world.run("ray_cron_job", definition=definition, concurrency="allow")
    world.until(lambda: world.ray.jobs)

    world.limit("configmaps")
    world.wait(120)

    assert world.record(f"{tick_job(1)}-rayjob").phase == "Complete"
    assert not any(pod.name.startswith(tick_job(1)) for pod in world.pods())
    world.lift_limit()
    all_ends_well(world)
    assert ran(world)[-1] == (tick_job(6), "SUCCEEDED")


def test_a_job_that_a_quota_left_half_made_blocks_no_later_tick(world, tmp_path):
    (tmp_path / "train.py").write_text("print('training')\n")
    world.run("ray_cron_job", definition=cron_job("1,2,5 * * * *"), working_dir=str(tmp_path))

    # The job's record fits, and its code does not.
    world.limit("secrets")
    world.wait(100)
    world.lift_limit()

    all_ends_well(world)
    assert ran(world)[-1] == (tick_job(5), "SUCCEEDED")


def test_a_keeper_that_returns_skips_no_tick_for_a_job_that_has_ended(world):
    world.run("ray_cron_job", definition=cron_job("1,3 * * * *", seconds=20))
    world.until(lambda: world.ray.jobs)
    world.wait(5)

    world.keepers.stay_down = True
    world.kill(*world.keepers.running)
    world.wait(130)
    world.keepers.stay_down = False

    all_ends_well(world)
    assert ran(world) == [(tick_job(1), "SUCCEEDED"), (tick_job(3), "SUCCEEDED")]


def test_a_keeper_that_returns_starts_no_two_jobs_at_once(world):
    world.run("ray_cron_job", definition=cron_job("1,3 * * * *", seconds=20), concurrency="forbid")

    world.keepers.stay_down = True
    world.kill(world.catch(sends("POST", "/configmaps", "-rayjob", by="keeper"), after=True))
    world.wait(130)
    world.keepers.stay_down = False

    all_ends_well(world)
    assert [status for _, status in ran(world)] == ["SUCCEEDED"]


@pytest.mark.parametrize(
    ("in_a", "module", "options"),
    [
        (4, "ray_worker_group", {"name": "a", "replicas": 5}),
        (3, "ray_worker_group", {"name": "b", "state": "suspended"}),
        (3, "ray_head_service", {"annotations": {"team": "x"}}),
    ],
    ids=["scale", "suspend another group", "head service"],
)
def test_an_edit_does_not_strand_a_rollout(world, in_a, module, options):
    world.run("ray_cluster", definition=cluster(groups={"a": 3, "b": 1}), keeper=True)
    rollout = world.start("ray_cluster", definition=cluster(groups={"a": (in_a, "ray:2"), "b": 1}))
    world.until(lambda: "ray:2" in map(image_of, world.pods()))

    world.run(module, cluster="main", **options)
    world.finish(rollout)
    world.wait(120)

    assert {*map(image_of, world.ready(group="a"))} == {"ray:2"}
    # Only the scale contradicts the count that the rollout's task gave.
    assert rollout.has_succeeded if in_a == 3 else "superseded" in rollout.message


@pytest.mark.parametrize("concurrency", ["forbid", "replace"])
def test_a_keeper_that_died_with_its_leases_looks_before_it_decides(world, concurrency):
    world.run("ray_cron_job", definition=cron_job("1,3 * * * *", seconds=20), concurrency=concurrency)
    world.keepers.stay_down = True
    world.kill(world.catch(sends("POST", "/api/jobs/", by="keeper"), after=True))
    world.wait(130)
    world.keepers.stay_down = False
    world.wait(120)

    assert ran(world) == [(tick_job(1), "SUCCEEDED"), (tick_job(3), "SUCCEEDED")]
    assert world.record(f"{tick_job(1)}-rayjob"), "the job that had succeeded was removed, with its log"


def test_a_cron_jobs_job_that_deletes_itself_counts_as_a_success(world):
    world.run("ray_cluster", definition=cluster())
    world.run("ray_cron_job", definition=cron_job("1 * * * *", on="main", deletionStrategy=DELETES_ITSELF))
    world.wait(120)

    assert ran(world) == [(tick_job(1), "SUCCEEDED")]
    assert world.record("nightly-raycronjob").status.get("lastSuccessfulTime")


def test_a_job_with_local_code_needs_no_right_to_leases(world, tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text("print('training')\n")
    world.run("ray_cluster", definition=cluster())
    client = product("_kube.client").Client
    may = client.may
    monkeypatch.setattr(
        client, "may", lambda self, verb, of, *a, **k: of.kind != "Lease" and may(self, verb, of, *a, **k)
    )

    run = world.start("ray_job", definition=job(on="main"), working_dir=str(tmp_path), wait_timeout=10)
    world.scheduler.run(30, lambda: run.is_over)

    assert (run.has_succeeded, ran(world)) == (True, [("train", "SUCCEEDED")])


def test_a_scale_finishes_a_rollout_whose_run_has_died(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 3, "b": 1}))
    rollout = world.start("ray_cluster", definition=cluster(groups={"a": (3, "ray:2"), "b": 1}))
    world.until(lambda: "ray:2" in map(image_of, world.pods()))
    world.kill(rollout.actor)

    world.run("ray_worker_group", cluster="main", name="b", replicas=2)

    assert [*map(image_of, world.ready(group="a"))] == ["ray:2"] * 3
    assert [*map(image_of, world.ready(group="b"))] == [IMAGE] * 2


def test_a_run_that_is_killed_as_it_takes_the_keepers_role_back_leaves_no_assignment(world):
    world.run("ray_cluster", definition=cluster(), keeper=True)
    world.start("ray_job", definition=job(on="main"), keeper=True)

    world.kill(world.catch(sends("DELETE", "/role", by="task"), after=True))

    all_ends_well(world)
    assert not world.store.get("configmaps", "train-rayjob-keeper")
