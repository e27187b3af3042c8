"""A head that takes three minutes to start Ray. Other tests run while it sleeps."""

from collections.abc import Iterator
from datetime import datetime

import pytest

from tests.sandbox.api import Object
from tests.sandbox.cluster import Cluster
from tests.support.accounts import create_account
from tests.support.kube import Kube
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.namespaces import fresh_namespace
from tests.support.ray import cluster_pods, exec_in_head, head_pod, names, pod_that_runs_a_task, restarts, worker_pods
from tests.support.waiting import eventually

HEAD_SLEEP = 180
INIT_CONTAINER = "wait-gcs-ready"


@pytest.fixture(scope="session")
def namespace(server: Cluster, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """Ray starts only once the last test asks for it: two clusters that start at once starve each other."""
    manifest = ray_cluster(image=server.image, groups={"workers": 2}, rayVersion=server.ray_version)
    script = f"sleep {HEAD_SLEEP}; until [ -e /tmp/wake ]; do sleep 1; done"
    manifest["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["command"] = ["bash", "-c", script]
    with fresh_namespace(server) as name:
        editor = create_account(server, Kube(server, name), "edit", tmp_path_factory.mktemp("accounts"))
        ModuleRunner(kubeconfig=editor.kubeconfig, namespace=name)("ray_cluster", definition=manifest, wait=False)
        yield name


def init_state(kube: Kube, worker: str) -> Object:
    statuses = kube.get("pods", worker)["status"].get("initContainerStatuses", [])
    return next((status["state"] for status in statuses if status["name"] == INIT_CONTAINER), {})


@pytest.mark.first
def test_workers_wait_for_gcs_and_say_why(kube: Kube) -> None:
    workers = names(worker_pods(kube))
    assert len(workers) == 2
    for worker in workers:
        eventually(lambda worker=worker: "running" in init_state(kube, worker))
        log = eventually(lambda worker=worker: kube.logs(worker, INIT_CONTAINER))
        assert f"Waiting for GCS at demo-head-svc.{kube.namespace}.svc.cluster.local:6379" in log
        assert "cannot connect" in log
        assert kube.get("pods", worker)["status"]["phase"] == "Pending"


@pytest.mark.last
def test_workers_join_and_no_container_restarts(kube: Kube, run: ModuleRunner) -> None:
    eventually(lambda: head_pod(kube)["status"]["phase"] == "Running")
    exec_in_head(kube, "touch", "/tmp/wake")
    result = run("ray_cluster_status", name="demo", wait_for="Ready", wait_timeout=HEAD_SLEEP + 120)

    assert result["cluster"]["status"]["readyWorkerReplicas"] == 2
    assert [restarts(pod) for pod in cluster_pods(kube)] == [0, 0, 0]
    head_start = datetime.fromisoformat(
        head_pod(kube)["status"]["containerStatuses"][0]["state"]["running"]["startedAt"]
    )
    workers = names(worker_pods(kube))
    for worker in workers:
        released = datetime.fromisoformat(init_state(kube, worker)["terminated"]["finishedAt"])
        assert (released - head_start).total_seconds() >= HEAD_SLEEP
    assert pod_that_runs_a_task(kube) in workers
