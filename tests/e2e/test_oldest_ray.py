"""Deploying, draining, running a job and serving on the oldest Ray that the collection supports."""

import json

import pytest

from tests.sandbox.image import OLDEST_RAY
from tests.support.clusters import names, pods, summary, uids, with_container
from tests.support.long_task import finish_task, start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.ray import exec_in_head, run_driver
from tests.support.services import cluster_names, edited, example_service, selected_cluster

pytestmark = pytest.mark.extended

ACTOR = """
    import os

    @ray.remote(num_cpus=1)
    class Holder:
        def pod(self):
            return os.environ["RAY_CLOUD_INSTANCE_ID"]

    holder = Holder.options(name="holder", lifetime="detached").remote()
    result = ray.get(holder.pod.remote(), timeout=60)
"""


@pytest.fixture(scope="module")
def image(server):
    return server.image_for(OLDEST_RAY)


def test_a_cluster_is_deployed_drained_and_rolled(run, kube, image):
    manifest = ray_cluster(image=image, groups={"workers": 2}, rayVersion=OLDEST_RAY)
    deployed = run("ray_cluster", definition=manifest)
    assert (deployed["cluster"]["status"]["readyWorkerReplicas"], deployed.get("warnings", [])) == (2, [])
    assert run_driver(kube, "result = ray.__version__") == OLDEST_RAY
    assert not run("ray_cluster", definition=manifest)["changed"]

    # The idle worker goes first, and the busy one only when its task has ended.
    (busy,), outcome = start_long_tasks(kube)
    run("ray_worker_group", cluster="demo", replicas=1)
    assert names(pods(kube, "workers")) == [busy]
    message = run.failing("ray_worker_group", cluster="demo", replicas=0, drain_timeout=2)["msg"]
    assert f"worker {busy} still runs task long_task" in message
    finish_task(kube, busy)
    run("ray_worker_group", cluster="demo", replicas=0)
    assert (outcome.result(), pods(kube, "workers")) == ([f"finished on {busy}"], [])

    run("ray_worker_group", cluster="demo", replicas=1)
    head, old = uids(pods(kube, "headgroup")), uids(pods(kube, "workers"))
    changed = with_container(manifest, env=[{"name": "EDITION", "value": "2"}])
    assert summary(run("ray_cluster", definition=changed))["drain", "Pod", "workers", "outdated"] == 1
    assert (uids(pods(kube, "headgroup")), old & uids(pods(kube))) == (head, set())

    holder = run_driver(kube, ACTOR)
    message = run.failing("ray_worker_group", cluster="demo", workers_to_delete=[holder], drain_timeout=1)["msg"]
    assert f"worker {holder} is left as it is: it holds actor Holder (holder)" in message


def test_a_job_runs_a_local_script_on_a_cluster_of_its_own(run, kube, image):
    spec = ray_cluster(image=image, rayVersion=OLDEST_RAY)["spec"]
    manifest = ray_job("python where.py", "where", rayClusterSpec=spec, shutdownAfterJobFinishes=True)
    job = {"definition": manifest, "working_dir": "examples/job"}

    result = run("ray_job", **job)

    assert result["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert "Tasks ran on: where-" in result["logs"]
    assert kube.list("pods") == []
    assert not run("ray_job", **job)["changed"]


def test_a_service_is_deployed_changed_in_place_and_upgraded(run, kube, image, tmp_path):
    code, service = example_service(image, rayClusterDeletionDelaySeconds=1)
    # Tokens came with Ray 2.52.
    del service["spec"]["rayClusterConfig"]["authOptions"]
    service = edited(service, {"rayClusterConfig.rayVersion": OLDEST_RAY})
    src = tmp_path / "rayservice.json"
    src.write_text(json.dumps([code, service]))

    def answer():
        fetch = ["wget", "-qO-", "--retry-connrefused", "--tries=5", "--timeout=10", "http://greeter-serve-svc:8000/"]
        return exec_in_head(kube, *fetch, cluster=selected_cluster(kube))

    run("ray_service", src=str(src))
    first = selected_cluster(kube)
    assert answer().startswith(f"Hello from {first}-")
    assert not run("ray_service", src=str(src))["changed"]

    service = edited(service, {"serveConfigV2.applications.0.deployments.0.user_config.greeting": "Howdy"})
    run("ray_service", definition=service)
    assert answer().startswith(f"Howdy from {first}-")

    variable = "rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.env.1"
    run("ray_service", definition=edited(service, {variable: {"name": "RELEASE", "value": "2"}}))
    (second,) = cluster_names(kube)
    assert second != first
    assert answer().startswith(f"Howdy from {second}-")
