"""The keeper suspends a cluster that is idle, and a job resumes it."""

import pytest

from tests.support.clusters import condition, names, pods, stored, summary
from tests.support.keeper import event_reasons, running_keeper
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually


@pytest.fixture
def editor(account):
    return account("admin")


def await_passes(keeper, count=4):
    passes = keeper.metric("passes_total")
    eventually(lambda: keeper.metric("passes_total") >= passes + count)


@pytest.mark.slow
def test_it_stays_while_busy_and_is_suspended_until_the_next_job(run, server, kube, ray, tmp_path):
    manifest = ray_cluster(suspend=False)
    run("ray_cluster", definition=manifest, suspend_when_idle=1, wait=False)
    job = {"name": "train", "cluster": "demo", "entrypoint": "true", "wait": False}
    run("ray_job", **job)
    worker = eventually(lambda: names(pods(kube, "workers")))[0]
    with running_keeper(server, kube, tmp_path) as keeper:
        await_passes(keeper)
        ray.put_work(worker, "actor")
        ray.job().finish()
        await_passes(keeper)
        assert len(pods(kube)) == 2
        ray.end_work(worker)
        eventually(lambda: stored(kube, "status").get("state") == "suspended")
    assert "idle for 1 s" in condition(stored(kube, "status"), "RayClusterSuspended")["message"]
    assert "SuspendedRayCluster" in event_reasons(kube)

    scheduled = run("ray_cluster", definition=manifest, wait=False)
    assert (scheduled["changed"], "as it was idle" in scheduled["notes"][0], pods(kube)) == (False, True, [])

    preview = run("ray_job", check=True, **{**job, "name": "next"})
    assert summary(run("ray_job", **{**job, "name": "next"})) == summary(preview)
    assert (len(ray.submissions), len(pods(kube))) == (2, 2)


@pytest.mark.slow
def test_an_unreachable_ray_is_never_idle_and_the_manifests_policy_holds(run, server, kube, ray, tmp_path):
    manifest = ray_cluster(idleTerminationOptions={"timeoutSeconds": 1, "policy": "Delete"})
    run("ray_cluster", definition=manifest, wait=False)
    assert "idleTerminationOptions" not in stored(kube, "manifest")["spec"]
    token = kube.get("secrets", "demo")["data"]
    run("ray_job", name="train", cluster="demo", entrypoint="true", wait=False)
    ray.job().finish()
    kube.patch("secrets", "demo", {"stringData": {"auth_token": "not the head's"}})
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: "UpkeepFailed" in event_reasons(kube))
    assert len(pods(kube)) == 2
    kube.patch("secrets", "demo", {"data": token})
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: not kube.get("configmaps", "demo-raycluster"))


def test_a_cluster_that_a_person_has_suspended_is_not_resumed_by_a_job(run, kubelet):
    run("ray_cluster", definition=ray_cluster(), suspend_when_idle=60, state="suspended", wait=False)
    assert "Resume it" in run.failing("ray_job", name="train", cluster="demo", entrypoint="true")["msg"]
    assert "keeper is false" in run.failing("ray_cluster", name="demo", keeper=False)["msg"]
