"""The keeper looks after jobs and RayServices with no run, under the Role that a run made for each."""

import json
import random
import time

import pytest

from tests.support.ansible_core import stock_bin
from tests.support.clusters import condition, names, pods, summary
from tests.support.keeper import event_reasons, running_keeper
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.objects import ray_job
from tests.support.services import cluster_names, edited, example_service, selected_cluster, stored_service
from tests.support.waiting import eventually

OWN = {"rayClusterSpec": ray_cluster()["spec"], "shutdownAfterJobFinishes": True}
SERVICE = example_service(rayClusterDeletionDelaySeconds=1)[1]
UPGRADED = edited(SERVICE, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "keeper": True, "wait": False}


def stored_job(kube):
    return json.loads(kube.get("configmaps", "job-rayjob")["data"]["status"])


def readiness(kube):
    return condition(stored_service(kube, "status"), "Ready")["status"]


def lose_head(kube, cluster):
    kube.delete("pods", names(pods(kube, "headgroup", cluster))[0], grace=0)


def test_a_service_without_it_says_what_that_costs(run, ray):
    assert any("a lost head can end the service" in note for note in run("ray_service", definition=SERVICE)["notes"])


def test_a_new_head_gets_the_config_and_the_status_stays_true(run, server, kube, kubelet, ray, admin, audit, tmp_path):
    preview = run("ray_service", definition=SERVICE, check=True, **admin)
    assert summary(run("ray_service", definition=SERVICE, **admin)) == summary(preview)
    assert not run("ray_service", definition=SERVICE, wait=False)["changed"]
    cluster = selected_cluster(kube)
    with running_keeper(server, kube, tmp_path, python=stock_bin("2.15") / "python"):
        (worker,) = pods(kube, "workers", cluster)
        # Timestamps have whole seconds, and the new head has to be younger than the worker.
        time.sleep(1)
        kubelet.start_pods = False
        lose_head(kube, cluster)
        eventually(lambda: readiness(kube) == "False")
        kubelet.start_pods = True
        eventually(lambda: readiness(kube) == "True" and ray.serves(cluster))
        eventually(lambda: pods(kube, "headgroup", cluster)[0]["metadata"]["labels"]["ray.io/serve"] == "true")
        eventually(lambda: {"NotReady", "UpdatedServeConfig", "Ready"} <= event_reasons(kube))
    assert names(pods(kube, "workers", cluster)) not in ([], names([worker]))
    assert [sent.cluster for sent in ray.serve_configs] == [cluster] * 2
    assert [
        request
        for request in audit.requests()
        if request.code == 403 and "keeper" in request.user and request.resource != "rayclusters"
    ] == []

    run("ray_service", name="greeter", state="absent")
    eventually(lambda: not kube.list("deployments") and not kube.list("roles"))


@pytest.mark.extended
def test_it_finishes_the_upgrade_of_a_killed_run_and_keeps_the_old_cluster_serving(
    run, server, kube, ray, admin, editor, tmp_path
):
    run("ray_service", definition=SERVICE, **admin)
    old = selected_cluster(kube)
    ray.hold_serve()
    changed = edited(UPGRADED, {"serveConfigV2.applications.0.import_path": "next:app"})
    upgrade = ModuleProcess("ray_service", definition=changed, kubeconfig=editor.kubeconfig)
    eventually(lambda: len(cluster_names(kube)) == 2)
    upgrade.kill()
    (new,) = cluster_names(kube) - {old}
    with running_keeper(server, kube, tmp_path):
        lose_head(kube, old)
        eventually(lambda: len(ray.serve_configs) == 3)
        sent = {(one.cluster, one.config["applications"][0]["import_path"]) for one in ray.serve_configs}
        run("ray_evacuate", nodes=["unused"])
        assert (sent, selected_cluster(kube)) == ({(old, "greeter:app"), (new, "next:app")}, old)
        ray.release_serve()
        eventually(lambda: cluster_names(kube) == {new} and not stored_service(kube, "state").get("retired"))
    assert selected_cluster(kube) == new
    assert not run("ray_service", definition=changed, wait=False)["changed"]


@pytest.mark.slow
def test_a_job_that_loses_its_head_is_retried_from_stored_code_and_leaves_nothing(
    run, server, kube, ray, admin, tmp_path
):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("print(1)")
    options = {"definition": ray_job(backoffLimit=1, **OWN), "working_dir": str(tmp_path / "code"), **admin}
    preview = run("ray_job", check=True, **options)
    assert summary(run("ray_job", **options)) == summary(preview)
    ray.on_submit = lambda job: job.finish("done\n")
    with running_keeper(server, kube, tmp_path):
        lose_head(kube, ray.job().cluster)
        eventually(lambda: not kube.list("deployments"), timeout=90)
    assert [job.files for job in ray.submissions] == [{"train.py": "print(1)"}] * 2
    assert len({job.cluster for job in ray.submissions}) == 2
    assert [stored_job(kube)[key] for key in ("jobStatus", "failed")] == ["SUCCEEDED", 1]
    eventually(lambda: not any(map(kube.list, ("pods", "services", "roles"))))
    eventually(lambda: [name for name in names(kube.list("configmaps")) if "ray" in name] == ["job-rayjob"])
    assert not run("ray_job", **options)["changed"]


def test_a_waiting_run_takes_back_all_that_it_gave_the_keeper(run, kube, ray, admin, tmp_path):
    ray.on_submit = lambda job: job.finish()
    options = {**admin, "definition": ray_job(**OWN), "working_dir": "examples/job", "wait": True}
    preview = run("ray_job", check=True, **options)
    assert summary(run("ray_job", **options)) == summary(preview)
    assert kube.list("deployments") == kube.list("roles") == []


def test_code_that_does_not_fit_is_said_to_need_a_run(run, ray, admin, tmp_path):
    (tmp_path / "data").write_bytes(random.Random(0).randbytes(2**20))
    result = run("ray_job", definition=ray_job(backoffLimit=1, **OWN), working_dir=str(tmp_path), **admin)
    assert any("A retry needs another run" in note for note in result["notes"])


def test_on_an_existing_cluster_it_enforces_the_deadline_and_cleans_up(run, server, kube, ray, admin, tmp_path):
    run("ray_cluster", definition=ray_cluster())
    goes = {outcome: {"policy": "DeleteSelf"} for outcome in ("onSuccess", "onFailure")}
    manifest = ray_job(clusterSelector={"ray.io/cluster": "demo"}, activeDeadlineSeconds=12, deletionStrategy=goes)
    assert "admin role" in run("ray_job", definition=manifest, keeper=True, wait=False)["warnings"][-1]
    assert run("ray_job", definition=manifest, **admin)["cleanup"]["by"] == "keeper"
    rules = kube.get("roles", "job-rayjob-keeper")["rules"]
    assert [rule["resources"] for rule in rules if "resourceNames" not in rule] == [["pods/proxy"]]
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: not kube.get("configmaps", "job-rayjob"))
    assert (ray.job().status, len(pods(kube))) == ("STOPPED", 2)


def test_ray_keeper_removes_it_also_from_a_service(run, kube, ray, admin):
    run("ray_service", definition=SERVICE, **admin)
    run("ray_keeper", state="absent", kubeconfig=admin["kubeconfig"])
    assert kube.list("deployments") == kube.list("configmaps", "rayops.k8s/assignment") == []
