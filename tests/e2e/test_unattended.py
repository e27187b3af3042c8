"""What the keeper does on real Ray with no playbook running."""

import json
import random

import pytest

from tests.support.clusters import condition, names, pods
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.redis import WITH_REDIS, start_redis
from tests.support.services import (
    await_answer,
    cluster_names,
    edited,
    example_service,
    selected_cluster,
    start_client,
    stored_service,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "keeper": True}


@pytest.fixture
def own(server):
    spec = ray_cluster(image=server.image, groups={}, rayVersion=server.ray_version)["spec"]
    return {"rayClusterSpec": spec, "shutdownAfterJobFinishes": True}


def readiness(kube):
    return condition(stored_service(kube, "status"), "Ready")["status"]


@pytest.mark.parametrize("fault_tolerant", [False, True])
def test_a_service_answers_again_after_its_head_is_lost(run, server, kube, admin, fault_tolerant):
    code, service = example_service(server.image)
    if fault_tolerant:
        start_redis(server, kube)
        service = edited(service, {"rayClusterConfig.gcsFaultToleranceOptions": WITH_REDIS})
    run("ray_service", definition=[code, service], **admin)
    cluster = selected_cluster(kube)
    start_client(kube, server.image)
    await_answer(kube, "Hello")

    kube.delete("pods", names(pods(kube, "headgroup", cluster))[0])

    eventually(lambda: readiness(kube) == "False")
    eventually(lambda: readiness(kube) == "True", timeout=240)
    await_answer(kube, "Hello")


def test_the_upgrade_of_a_killed_playbook_is_finished_and_loses_no_request(run, playbook, server, kube, admin):
    code, service = example_service(server.image, rayClusterDeletionDelaySeconds=4)
    run("ray_service", definition=[code, service], **admin)
    old = selected_cluster(kube)
    start_client(kube, server.image)
    await_answer(kube, f"Hello from {old}-")

    upgraded = edited(
        service,
        {"rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.env.1": {"name": "RELEASE", "value": "2"}},
    )
    running = playbook.start([{"rayops.k8s.ray_service": {"definition": upgraded}}])
    (new,) = eventually(lambda: cluster_names(kube) - {old})
    running.kill()

    eventually(lambda: cluster_names(kube) == {new}, timeout=300)
    await_answer(kube, f"Hello from {new}-")
    assert [line for line in kube.logs("client").splitlines() if line.startswith("FAILED")] == []


def test_a_job_that_loses_its_head_succeeds_on_its_second_cluster(run, kube, admin, own, tmp_path):
    (tmp_path / "wait.py").write_text("import os, time\nwhile not os.path.exists('/tmp/go'): time.sleep(0.2)\n")
    manifest = ray_job("python wait.py", backoffLimit=1, **own)
    first = run("ray_job", definition=manifest, working_dir=str(tmp_path), wait=False, **admin)["job"]["status"]
    kube.delete("pods", names(pods(kube, "headgroup", first["rayClusterName"]))[0])

    def second_attempt():
        status = json.loads(kube.get("configmaps", "job-rayjob")["data"]["status"])
        return (
            status.get("failed")
            and status.get("jobStatus") == "RUNNING"
            and status["jobId"] != first["jobId"]
            and status
        )

    cluster = eventually(second_attempt, timeout=240)["rayClusterName"]
    kube.exec(names(pods(kube, "headgroup", cluster))[0], "touch", "/tmp/go")

    eventually(lambda: not kube.list("pods") and not kube.list("deployments"), timeout=120)
    assert run("ray_job_info", name="job")["job"]["status"]["jobStatus"] == "SUCCEEDED"


def test_a_model_is_on_the_control_node_after_its_cluster_has_gone(run, kube, own, tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, random\nos.mkdir('model')\n"
        "open('model/w.bin', 'wb').write(random.Random(7).randbytes(30 * 2**20))\n"
    )
    options = {"working_dir": str(tmp_path), "artifacts": ["model/*.bin"], "artifacts_dest": str(tmp_path / "out")}
    run("ray_job", definition=ray_job("python train.py", **own), **options)
    assert kube.list("pods") == []
    assert (tmp_path / "out/model/w.bin").read_bytes() == random.Random(7).randbytes(30 * 2**20)
    assert not run("ray_job", definition=ray_job("python train.py", **own), **options)["changed"]


def test_a_cron_job_fires(run, kube, admin, own):
    manifest = ray_cron_job("* * * * *", "echo good night", **own)
    manifest["spec"]["timeZone"] = "Europe/Berlin"
    run("ray_cron_job", definition=manifest, **admin)

    def ended():
        return [job for job in run("ray_cron_job_info")["jobs"] if job["status"]["jobDeploymentStatus"] == "Complete"]

    name = eventually(ended, timeout=300, interval=2)[0]["metadata"]["name"]
    assert "good night" in run("ray_job_info", name=name)["logs"]
    run("ray_cron_job", name="nightly", state="absent")
    eventually(lambda: not kube.list("pods"))
