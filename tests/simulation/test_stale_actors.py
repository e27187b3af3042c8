"""Nothing acts on a state that has passed."""

import pytest

from tests.simulation.manifests import cluster, job, service
from tests.simulation.network import ARTIFACT
from tests.simulation.stories import all_ends_well, ran, sends

#: In seconds: within a Lease, and beyond it.
PAUSES = [4, 25]


@pytest.mark.parametrize("seconds", PAUSES)
def test_a_job_that_is_stopped_during_its_upload_does_not_run(world, tmp_path, seconds):
    (tmp_path / "train.py").write_text("print('training')\n")
    world.run("ray_cluster", definition=cluster())
    world.start("ray_job", definition=job(on="main", seconds=100), working_dir=str(tmp_path))
    uploader = world.catch(sends("PUT", "/api/packages/"))

    stop = world.start("ray_job", name="train", state="stopped")
    world.wait(seconds)
    world.resume(uploader)

    assert world.finish(stop).has_succeeded, stop.message
    world.wait(60)
    assert ran(world) == []
    all_ends_well(world)


@pytest.mark.parametrize("seconds", PAUSES)
def test_a_rollback_during_the_keepers_switch_removes_no_selected_cluster(world, seconds):
    world.run("ray_service", definition=service("good1"), keeper=True)
    world.start("ray_service", definition=service("good2", "ray:2"))
    world.kill(world.catch(sends("POST", "/pods", by="task"), after=True))
    keeper = world.catch(sends("PATCH", "/services/shop-serve-svc", by="keeper"))

    rollback = world.start("ray_service", name="shop", revision="previous")
    world.wait(seconds)
    world.resume(keeper)

    assert not world.scheduler.run(90, lambda: not world.served("shop"))
    assert rollback.has_succeeded, rollback.message
    assert world.served("shop") == "good1"
    all_ends_well(world)


@pytest.mark.parametrize("seconds", PAUSES)
def test_a_paused_keepers_retry_leaves_no_cluster_behind(world, seconds):
    world.run("ray_job", definition=job(exit_code=1, backoffLimit=1), keeper=True, wait=False)
    keeper = world.catch(sends("POST", "/configmaps", "-raycluster", by="keeper"))

    world.start("ray_job", definition=job(seconds=3), allow_restart=True, wait=False)
    world.wait(seconds)
    world.resume(keeper)
    world.wait(120)

    assert ran(world) == [("train", "FAILED"), ("train", "SUCCEEDED")]
    assert [one.name for one in world.records("raycluster")] == [world.record("train-rayjob").status["rayClusterName"]]
    all_ends_well(world)


def test_a_job_runs_once_though_its_submitter_dies_and_then_its_head(world):
    world.start("ray_job", definition=job(seconds=100, backoffLimit=0), keeper=True)
    world.kill(world.catch(sends("POST", "/pods", by="task"), after=True))
    keeper = world.catch(sends("POST", "/api/jobs/", by="keeper"), after=True)

    world.kill(keeper)
    world.lose(*world.pods(role="head"))
    world.wait(120)

    assert len(world.ray.jobs) == 1
    assert world.record("train-rayjob").phase == "Failed"
    all_ends_well(world)


def test_a_jobs_outcome_and_log_are_stored_before_its_cluster_is_suspended(world):
    world.run("ray_cluster", definition=cluster(), suspend_when_idle=10)
    world.run("ray_job", definition=job(on="main"), wait=False)
    world.until(lambda: not world.pods())

    result = world.run("ray_job", name="train")

    assert result["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert "has ended" in result["logs"]
    assert ran(world) == [("train", "SUCCEEDED")]
    all_ends_well(world)


def test_artifacts_keep_an_idle_cluster_up_until_they_are_fetched(world, tmp_path):
    world.run("ray_cluster", definition=cluster(), suspend_when_idle=10)
    world.run("ray_job", definition=job(on="main"), artifacts=[ARTIFACT], wait=False)
    world.wait(120)
    assert world.ready("main", "head")

    world.run("ray_job", name="train", artifacts_dest=str(tmp_path))

    assert (tmp_path / ARTIFACT).exists()
    world.until(lambda: not world.pods())
    all_ends_well(world)


def test_a_job_that_comes_during_the_keepers_last_look_runs_to_its_end(world):
    world.run("ray_cluster", definition=cluster(), suspend_when_idle=10)
    keeper = world.catch(sends("PUT", "/configmaps/main-raycluster", "idle_suspension", by="keeper"))

    run = world.start("ray_job", definition=job(on="main", seconds=30))
    world.wait(2)
    world.resume(keeper)

    assert world.finish(run).has_succeeded, run.message
    assert ran(world) == [("train", "SUCCEEDED")]
    all_ends_well(world)


def test_a_slow_first_deploy_is_not_idle(world):
    world.run("ray_cluster", definition=cluster("ray:slow"), suspend_when_idle=5)

    assert len(world.ready("main")) == 2
    all_ends_well(world)


def test_an_idle_clusters_keeper_stores_no_credential_of_the_uploaded_code(world, tmp_path):
    (tmp_path / ".env").write_text("DB_PASSWORD=hunter2hunter2xyz\n")
    world.run("ray_cluster", definition=cluster(), suspend_when_idle=10)
    world.run("ray_job", definition=job(on="main", seconds=5), working_dir=str(tmp_path), keeper=False, wait=False)
    assert world.record("train-rayjob").state["code_has_credentials"]
    world.ray.jobs[0].job.log += "connecting with hunter2hunter2xyz\n"
    world.wait(60)

    assert "hunter2hunter2xyz" not in world.record("train-rayjob").logs
    assert world.ready("main")
    logs = world.run("ray_job", name="train", working_dir=str(tmp_path))["logs"]
    assert "connecting with ********" in logs
    world.until(lambda: not world.pods())


def test_a_submission_that_arrives_after_the_stop_is_refused(world):
    world.run("ray_cluster", definition=cluster())
    world.start("ray_job", definition=job(on="main", seconds=100))
    submitter = world.catch(sends("POST", "/api/jobs/"))

    world.run("ray_job", name="train", state="stopped")
    world.resume(submitter)
    world.wait(60)

    assert ran(world) == []
    assert world.record("train-rayjob").status["jobStatus"] == "STOPPED"
    all_ends_well(world)


def test_a_job_is_not_sent_to_a_head_that_the_keeper_is_about_to_delete(world):
    world.run("ray_cluster", definition=cluster(groups={}), suspend_when_idle=10)
    keeper = world.catch(sends("DELETE", "/pods/", by="keeper"))

    run = world.start("ray_job", definition=job(on="main", seconds=10))
    world.wait(4)
    world.resume(keeper)

    assert world.finish(run).has_succeeded, run.message
    all_ends_well(world)


def test_a_suspension_removes_a_cluster_that_was_made_while_it_looked(world):
    world.run("ray_service", definition=service("good1"))
    world.start("ray_service", definition=service("good2", "ray:2"))
    upgrader = world.catch(sends("POST", "/configmaps", "-raycluster"))
    suspension = world.start("ray_service", name="shop", state="suspended")
    suspender = world.catch(sends("PUT", "/configmaps/shop-rayservice", "suspend"), after=True)

    world.resume(upgrader)
    world.wait(2)
    world.resume(suspender)

    assert world.finish(suspension).has_succeeded, suspension.message
    assert (world.records("raycluster"), world.pods()) == ([], [])
