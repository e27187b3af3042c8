"""Cron jobs."""

import random

import pytest

from tests.support.clusters import names, summary
from tests.support.cron_jobs import miss_a_tick
from tests.support.keeper import event_reasons, running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job
from tests.support.waiting import eventually

OWN = {"rayClusterSpec": ray_cluster()["spec"], "shutdownAfterJobFinishes": True}
SELECTED = {"clusterSelector": {"ray.io/cluster": "demo"}}


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "wait": False}


def job_names(kube):
    return [name.removesuffix("-rayjob") for name in names(kube.list("configmaps", "rayops.k8s/record=rayjob"))]


def test_the_playbook_previews_three_times_and_a_second_run_changes_nothing(playbook, run, kube, admin, audit):
    where = {"rayjob_src": "examples/raycronjob.yaml", "rayjob_working_dir": "examples/job"}
    output = playbook("schedule_rayjob", rayjob_kubeconfig=admin["kubeconfig"], rayjob_wait="false", **where).output
    assert output.count("T02:30:00+0") >= 3
    mark, options = audit.mark(), {"src": where["rayjob_src"], "working_dir": "examples/job", "wait": False}
    assert (run("ray_cron_job", **options)["changed"], audit.writes(since=mark)) == (False, [])

    for edit in ({"history_limit": 0}, {"state": "suspended"}, {"state": "absent"}):
        preview = run("ray_cron_job", name="nightly", check=True, **edit, **admin)
        assert summary(run("ray_cron_job", name="nightly", **edit, **admin)) == summary(preview) != {}
    assert (
        kube.list("deployments") == kube.list("roles") == kube.list("configmaps", "app.kubernetes.io/managed-by") == []
    )


@pytest.mark.slow
def test_each_tick_runs_once_on_a_cluster_of_its_own_and_history_is_bounded(run, server, kube, ray, admin, tmp_path):
    options = {"definition": ray_cron_job("@yearly", **OWN), "working_dir": "examples/job", "history_limit": 1}
    preview = run("ray_cron_job", check=True, **options, **admin)
    assert summary(run("ray_cron_job", **options, **admin)) == summary(preview)
    first = miss_a_tick(kube, 9)
    with running_keeper(server, kube, tmp_path):
        assert list(ray.job().files) == ["where.py"]
    with running_keeper(server, kube, tmp_path):
        miss_a_tick(kube, 8)
        eventually(lambda: "SkippedTick" in event_reasons(kube))
        assert run("ray_cron_job_info", name="nightly")["cron_job"]["status"]["active"] == [first]
        ray.job().finish()
        eventually(lambda: not kube.list("pods"))
        third = miss_a_tick(kube, 7)
        ray.job(2).finish()
        eventually(lambda: job_names(kube) == [third] and not kube.list("pods"))
    assert [job.id.rpartition("-")[0] for job in ray.submissions] == [first, third]
    assert "UpkeepFailed" not in event_reasons(kube)
    assert kube.get("deployments", "rayops-keeper")


@pytest.mark.extended
@pytest.mark.parametrize(("concurrency", "statuses"), [("replace", "STOPPED RUNNING"), ("allow", "RUNNING RUNNING")])
def test_overlap_on_an_existing_cluster(run, server, kube, ray, admin, tmp_path, concurrency, statuses):
    run("ray_cluster", definition=ray_cluster())
    run("ray_cron_job", definition=ray_cron_job("@yearly", **SELECTED), concurrency=concurrency, **admin)
    with running_keeper(server, kube, tmp_path):
        for number in (1, 2):
            miss_a_tick(kube, 9 - number)
            ray.job(number)
    assert [job.status for job in ray.submissions] == statuses.split()
    preview = run("ray_cron_job", name="nightly", state="absent", check=True)
    assert summary(run("ray_cron_job", name="nightly", state="absent")) == summary(preview)
    assert ({job.status for job in ray.submissions}, job_names(kube)) == ({"STOPPED"}, [])


def test_what_cannot_work_is_refused_before_any_write(run, audit, admin, tmp_path):
    (tmp_path / "data").write_bytes(random.Random(0).randbytes(2**20))
    for words, options in [
        ("never comes", {"definition": ray_cron_job("0 0 30 2 *", **OWN), **admin}),
        ("There is no RayCluster demo", {"definition": ray_cron_job(**SELECTED), **admin}),
        ("admin role", {"definition": ray_cron_job(**OWN)}),
        ("only the keeper starts", {"definition": ray_cron_job(**OWN), "keeper": False, **admin}),
        ("the keeper can store", {"definition": ray_cron_job(**OWN), "working_dir": str(tmp_path), **admin}),
    ]:
        assert words in run.failing("ray_cron_job", **options)["msg"]
    assert audit.writes() == []
