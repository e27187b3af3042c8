"""On real Ray, what failed stays failed, and what worked is remembered."""

import json

import pytest

from tests.support.clusters import names, pods
from tests.support.cron_jobs import miss_a_tick
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.services import await_answer, cluster_names, edited, example_service, selected_cluster, start_client
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended

APPLICATION = "serveConfigV2.applications.0"
BROKEN = {f"{APPLICATION}.import_path": "no_such_module:app"}


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "keeper": True}


def small_cluster(image):
    return ray_cluster(image=image, groups={}, rayVersion="2.61.0")


def outcomes(run):
    return [entry["outcome"] for entry in run("ray_service_info", name="greeter")["services"][0]["history"]]


def phase(kube, job):
    record = kube.get("configmaps", f"{job}-rayjob")
    return record and json.loads(record["data"]["status"])["jobDeploymentStatus"]


def test_a_new_head_gets_the_last_config_that_served(run, server, kube, admin):
    code, service = example_service(server.image)
    run("ray_service", definition=[code, service], **admin)
    assert "no_such_module" in run.failing("ray_service", definition=edited(service, BROKEN), **admin)["msg"]
    cluster = selected_cluster(kube)
    (worker,) = names(pods(kube, "workers", cluster))
    start_client(kube, server.image)
    await_answer(kube, f"Hello from {worker}")

    kube.delete("pods", names(pods(kube, "headgroup", cluster))[0])

    eventually(lambda: kube.logs("client").splitlines()[-1].startswith("FAILED"))
    eventually(lambda: kube.logs("client").splitlines()[-1].startswith("Hello"), timeout=240)
    assert outcomes(run) == ["succeeded", "failed"]


def test_a_rollback_passes_over_a_version_that_failed(run, server, kube):
    code, service = example_service(server.image, rayClusterDeletionDelaySeconds=4)

    def release(number, edits):
        variable = "rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.env.1"
        return edited(service, {variable: {"name": "RELEASE", "value": str(number)}, **edits})

    run("ray_service", definition=[code, service])
    start_client(kube, server.image)
    run.failing("ray_service", definition=release(2, BROKEN))
    run("ray_service", definition=release(3, {f"{APPLICATION}.deployments.0.user_config.greeting": "Howdy"}))
    await_answer(kube, "Howdy")

    run("ray_service", name="greeter", revision="previous")

    (cluster,) = cluster_names(kube)
    await_answer(kube, f"Hello from {cluster}-")
    assert outcomes(run) == ["succeeded", "failed", "succeeded", "succeeded"]
    assert [line for line in kube.logs("client").splitlines() if line.startswith("FAILED")] == []


def test_a_tick_with_a_wrong_image_fails_and_the_schedule_goes_on(run, server, kube, admin):
    def schedule(image):
        template = {"rayClusterSpec": small_cluster(image)["spec"], "shutdownAfterJobFinishes": True}
        manifest = ray_cron_job("@yearly", "echo good night", **template)
        run("ray_cron_job", definition=manifest, keeper_image=server.image, wait_timeout=90, **admin)

    schedule("rayproject/ray:no-such-tag")
    first = miss_a_tick(kube, 10)
    eventually(lambda: kube.list("pods", "ray.io/node-type"))
    schedule(server.image)
    eventually(lambda: phase(kube, first) == "Failed", timeout=180)

    second = miss_a_tick(kube, 5)

    eventually(lambda: phase(kube, second) == "Complete", timeout=180)
    assert "good night" in run("ray_job_info", name=second)["logs"]
    eventually(lambda: not kube.list("pods", "ray.io/node-type"))


def test_an_idle_cluster_keeps_its_jobs_outcomes_logs_and_artifacts(run, server, kube, admin, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "train.py").write_text("open('model.txt', 'w').write('weights')\n")
    where = {"clusterSelector": {"ray.io/cluster": "demo"}, "backoffLimit": 1}
    quick, trains = ray_job("echo all done", "quick", **where), ray_job("python train.py", "trains", **where)
    run("ray_cluster", definition=small_cluster(server.image), **admin)
    run("ray_job", definition=quick, wait=False)
    run("ray_job", definition=trains, working_dir=str(code), artifacts=["model.txt"], wait=False)

    run("ray_cluster", name="demo", suspend_when_idle=5, **admin)
    eventually(
        lambda: any("the artifacts of RayJob trains" in one["message"] for one in kube.list("events")), timeout=120
    )
    run("ray_job", name="trains", artifacts_dest=str(tmp_path / "out"))
    assert (tmp_path / "out/model.txt").read_text() == "weights"
    eventually(lambda: not pods(kube))

    result = run("ray_job", definition=quick)
    assert (result["changed"], result["job"]["status"]["jobStatus"]) == (False, "SUCCEEDED")
    assert "all done" in result["logs"]
