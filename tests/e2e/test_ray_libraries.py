"""Clusters on which Serve, Ray Data and Ray Train have run, on real Ray."""

import pytest

from tests.sandbox.image import OLDER_RAY, WITH_DATA
from tests.support.clusters import names, pods, stored, uids, with_container
from tests.support.manifests import ray_cluster
from tests.support.ray import exec_in_head
from tests.support.services import await_answer, edited, example_service, selected_cluster, start_client
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended

DATA_AND_TRAIN = """
import ray, ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

print("sum", ray.data.range(10, override_num_blocks=2).map(lambda row: {"id": row["id"] * 2}).sum("id"))
trainer = DataParallelTrainer(
    lambda: ray.train.report({"loss": 0}),
    scaling_config=ray.train.ScalingConfig(num_workers=1, resources_per_worker={"CPU": 0.5}),
    run_config=ray.train.RunConfig(storage_path="/tmp/train"),
)
print("error", trainer.fit().error)
"""


def test_the_only_worker_with_a_serve_replica_is_restarted(run, server, kube, version):
    code, service = example_service(server.image_for(version))
    run("ray_service", definition=[code, edited(service, {"rayClusterConfig.rayVersion": version})])
    cluster = selected_cluster(kube)
    (old,) = names(pods(kube, "workers", cluster))
    start_client(kube, server.image)
    await_answer(kube, f"Hello from {old}")

    message = run.failing("ray_worker_group", cluster=cluster, replicas=0, drain_timeout=1)["msg"]
    assert "no other node has room for its Serve replica" in message
    run("ray_worker_group", cluster=cluster, replicas=1)
    await_answer(kube, f"Hello from {old}")

    result = run("ray_cluster", name=cluster, state="restarted", drain_timeout=150)

    (new,) = names(pods(kube, "workers", cluster))
    await_answer(kube, f"Hello from {new}")
    assert new != old
    assert any(action["kind"] == "ServeReplica" for action in result["actions"]) == (version == OLDER_RAY)
    if version != OLDER_RAY:
        assert [line for line in kube.logs("client").splitlines() if line.startswith("FAILED")] == []


def test_a_cluster_that_has_run_data_and_train_is_rolled_and_suspended_as_idle(
    run, server, kube, account, version, tmp_path
):
    manifest = ray_cluster(image=server.image_for(version + WITH_DATA), rayVersion=version)
    manifest["spec"]["workerGroupSpecs"][0]["rayStartParams"]["num-cpus"] = "3"
    run("ray_cluster", definition=manifest)
    (tmp_path / "train.py").write_text(DATA_AND_TRAIN)
    # With a CPU of its own the driver runs on the worker, and Ray Data leaves its actors there.
    spec = {"entrypoint": "python train.py", "entrypointNumCpus": 0.5}
    job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "train"}, "spec": spec}

    def train(**options):
        log = run("ray_job", definition=job, cluster="demo", working_dir=str(tmp_path), **options)["logs"]
        assert {"sum 90", "error None"} <= set(log.splitlines())
        return exec_in_head(kube, "ray", "list", "actors", "--filter", "state=ALIVE", "--format", "json")

    assert "datasets_stats_actor" in train()
    before = uids(pods(kube, "workers"))
    run("ray_cluster", definition=with_container(manifest, env=[{"name": "EDITION", "value": "2"}]), drain_timeout=90)
    assert not before & uids(pods(kube))

    assert "datasets_stats_actor" in train(rerun=True)
    run("ray_cluster", name="demo", suspend_when_idle=3, kubeconfig=account("admin").kubeconfig)
    eventually(lambda: stored(kube, "status").get("state") == "suspended", timeout=120)
