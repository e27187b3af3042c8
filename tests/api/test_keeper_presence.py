"""Every status says when a keeper that it needs is missing, also to the `view` role."""

import pytest

from tests.support.keeper import claims
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.release import run_released
from tests.support.services import example_service

pytestmark = pytest.mark.usefixtures("ray")

OWN = {"rayClusterSpec": ray_cluster()["spec"], "shutdownAfterJobFinishes": True}
KINDS = {
    "ray_cluster": (ray_cluster(), "clusters"),
    "ray_job": (ray_job(**OWN), "jobs"),
    "ray_service": (example_service()[1], "services"),
    "ray_cron_job": (ray_cron_job(**OWN), "cron_jobs"),
}


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "wait": False}


@pytest.fixture
def told(run, account):
    """The reasons that an `_info` module gives. Each comes with a warning that names the remedy."""
    viewer = account("view").kubeconfig

    def reasons(module):
        result = run(f"{module}_info", kubeconfig=viewer)
        conditions = [item for one in result[KINDS[module][1]] for item in one["status"].get("conditions", ())]
        missing = [item for item in conditions if item["type"] == "KeeperMissing"]
        assert [item["message"] for item in missing] == [text for text in result["warnings"] if "keeper" in text]
        assert all(". Run " in item["message"] for item in missing)
        return [item["reason"] for item in missing]

    return reasons


def start_keeper(kube):
    kube.patch("deployments", "rayops-keeper", {"status": {"replicas": 1, "readyReplicas": 1}}, "status")


@pytest.mark.parametrize("module", KINDS)
def test_each_kind_tells_what_is_missing_and_the_remedy_works(run, kube, admin, told, module):
    manifest = KINDS[module][0]
    run(module, definition=manifest, keeper=True, **admin)
    assert told(module) == ["NotReady"]
    start_keeper(kube)
    assert (told(module), told("ray_cluster")) == ([], [])

    kube.patch("deployments", "rayops-keeper", {"metadata": {"ownerReferences": None}})
    assert told(module) == ["NotClaimed"]
    kube.delete("deployments", "rayops-keeper")
    assert told(module) == ["NotInstalled"]
    assert told("ray_cluster") == ([] if module == "ray_cron_job" else ["NotInstalled"])
    run("ray_keeper", **admin)
    start_keeper(kube)
    assert told(module) == []


def test_a_lost_assignment_is_told_by_the_job_and_its_cluster(run, kube, admin, told):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    run("ray_job", definition=ray_job(**OWN), keeper=True, **admin)
    start_keeper(kube)
    kube.delete("configmaps", "job-rayjob-keeper")
    assert (told("ray_job"), told("ray_cluster")) == (["NotAssigned"], ["NotAssigned"])
    run("ray_job", definition=ray_job(**OWN), **admin)
    assert (told("ray_job"), told("ray_cluster")) == ([], [])


def test_what_needs_no_keeper_is_told_nothing(run, ray, admin, told):
    ray.on_submit = lambda job: job.finish()
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", definition=ray_job(**OWN), keeper=True, **{**admin, "wait": True})
    assert (told("ray_cluster"), told("ray_job")) == ([], [])


def test_ray_cluster_status_tells_it_and_does_not_store_it(run, kube, admin):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    kube.delete("deployments", "rayops-keeper")
    result = run("ray_cluster_status", name="demo")
    assert result["warnings"] == [result["cluster"]["status"]["conditions"][-1]["message"]]
    assert "KeeperMissing" not in kube.get("configmaps", "demo-raycluster")["data"]["status"]


@pytest.mark.slow
def test_a_cron_job_tells_what_the_first_release_has_done(run, kube, admin, told, release):
    run("ray_cron_job", definition=ray_cron_job(**OWN), **admin)
    run_released(release, "ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    assert (claims(kube), told("ray_cron_job")) == (["demo-raycluster"], ["NotClaimed"])
    run_released(release, "ray_cluster", name="demo", state="absent", **admin)
    assert told("ray_cron_job") == ["NotInstalled"]
