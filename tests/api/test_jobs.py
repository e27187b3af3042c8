"""What of a RayJob needs no Ray. RAYOPS_MANIFESTS names a folder of further manifests to try."""

import json
import os
import re
from pathlib import Path

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.package import content_digest, pack
from tests.support import pod_status
from tests.support.clusters import names, pods, summary
from tests.support.commands import run_in
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.playbooks import PROJECT_ROOT
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")

OWN = {"rayClusterSpec": ray_cluster()["spec"]}
FOLDERS = [PROJECT_ROOT / "examples", *map(Path, filter(None, [os.environ.get("RAYOPS_MANIFESTS")]))]
SAMPLES = [
    path
    for folder in FOLDERS
    for path in sorted(folder.rglob("*.y*ml"))
    if re.search(r"(?m)^kind: RayJob", path.read_text())
]


def stored_job(kube, key):
    return json.loads(kube.get("configmaps", "job-rayjob")["data"][key])


def finish(kube, result):
    """Writes the record as a run does when Ray reports the job's end."""
    status = stored_job(kube, "status")
    phase = "Complete" if result == "SUCCEEDED" else "Failed"
    status |= {"jobDeploymentStatus": phase, "jobStatus": result, "endTime": status["startTime"]}
    kube.patch("configmaps", "job-rayjob", {"data": {"status": json.dumps(status)}})
    return status["rayClusterName"]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_manifest_passes_check_mode_or_is_refused_for_its_mode(run, audit, path):
    for selected in re.findall(r"ray.io/cluster: (\S+)", path.read_text()):
        assert f"no RayCluster {selected}" in run.failing("ray_job", src=str(path), check=True)["msg"]
        run("ray_cluster", definition=ray_cluster(name=selected))
    mark = audit.mark()
    if "InteractiveMode" in path.read_text():
        assert "InteractiveMode" in run.failing("ray_job", src=str(path), check=True)["msg"]
    else:
        assert ("submit", "RayJob", "", "missing") in summary(run("ray_job", src=str(path), check=True))
    assert audit.writes(since=mark) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "job"}, "There is no RayJob job"),
        ({"name": "job", "entrypoint": "true"}, "spec.rayClusterSpec: is missing"),
        ({"definition": {**ray_job(), "kind": "RayCronJob"}}, "schedule_rayjob.yml"),
        ({"definition": ray_job(**OWN), "working_dir": "/no/such/folder"}, "not a folder"),
        ({"definition": ray_job(**OWN), "log_dest": "/no/such/folder/log"}, "cannot be written"),
        (
            {"definition": ray_job(rayClusterSpec=ray_cluster(groups={"headgroup": 1})["spec"])},
            "spec.rayClusterSpec.workerGroupSpecs[0]",
        ),
        (
            {"definition": ray_job(rayClusterSpec=ray_cluster(enableInTreeAutoscaling=True)["spec"]), "keeper": False},
            "install_ray_crd",
        ),
    ],
)
def test_bad_input_is_refused_before_any_write(run, audit, options, words):
    mark = audit.mark()
    assert words in run.failing("ray_job", **options)["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.parametrize("shutdown", [False, True])
def test_a_cluster_that_cannot_start_is_explained_and_tried_again(run, kube, kubelet, shutdown):
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName", "no such image")
    for _ in range(2):
        assert (
            "no such image"
            in run.failing("ray_job", definition=ray_job(shutdownAfterJobFinishes=shutdown, **OWN))["msg"]
        )
        assert len(kube.list("pods")) == (0 if shutdown else 2)
    run("ray_job", name="job", state="absent")
    assert (kube.list("pods"), names(kube.list("configmaps", "rayops.k8s/record"))) == ([], [])


def test_a_deadline_that_passes_before_the_job_runs_fails_it_and_cleans_up(run, kube, kubelet):
    kubelet.start_pods = False
    result = run.failing(
        "ray_job", definition=ray_job(preRunningDeadlineSeconds=2, backoffLimit=1, shutdownAfterJobFinishes=True, **OWN)
    )
    assert (result["job"]["status"]["reason"], result["job"]["status"]["failed"]) == ("PreRunningDeadlineExceeded", 2)
    assert kube.list("pods") == []


def test_the_next_run_does_the_cleanup_that_has_fallen_due(run, kube):
    def rule(policy, delay):
        return {"policy": policy, "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": delay}}

    manifest = ray_job(
        deletionStrategy={"deletionRules": [rule("DeleteWorkers", 0), rule("DeleteCluster", 900)]}, **OWN
    )
    assert "goes on" in run.failing("ray_job", definition=manifest, wait_timeout=1)["msg"]
    cluster = finish(kube, "SUCCEEDED")
    assert kube.get("services", "job-head-svc")["spec"]["selector"]["ray.io/cluster"] == cluster

    predicted, result = run("ray_job", definition=manifest, check=True), run("ray_job", definition=manifest)
    assert summary(predicted) == summary(result)
    cleanup = result["cleanup"]
    assert (cleanup["policy"], cleanup["by"], len(pods(kube, cluster=cluster))) == ("DeleteCluster", "next run", 1)

    manifest["spec"]["deletionStrategy"]["deletionRules"][1] = rule("DeleteCluster", 0)
    predicted, result = run("ray_job", definition=manifest, check=True), run("ray_job", definition=manifest)
    assert summary(predicted) == summary(result)
    assert (result["cleanup"]["by"], kube.list("pods"), kube.list("services")) == ("done", [], [])
    assert result["job"]["metadata"]["generation"] == result["job"]["status"]["observedGeneration"] == 2


def test_a_running_job_whose_head_is_down_has_failed(run, kube, kubelet):
    manifest = ray_job(shutdownAfterJobFinishes=True, **OWN)
    run.failing("ray_job", definition=manifest, wait_timeout=1)
    status = {**stored_job(kube, "status"), "jobDeploymentStatus": "Running"}
    kube.patch("configmaps", "job-rayjob", {"data": {"status": json.dumps(status)}})
    assert ("delete", "Pod", "workers", "teardown") in summary(run("ray_job", name="job", state="stopped", check=True))
    (head,) = pods(kube, "headgroup", status["rayClusterName"])
    kubelet.set_status(head["metadata"]["name"], pod_status.failed(head))
    assert "went down while the job ran" in run.failing("ray_job", definition=manifest)["msg"]
    assert kube.list("pods") == []


def test_a_rerun_may_use_the_quota_of_the_cluster_that_it_replaces(run, kube):
    run.failing("ray_job", definition=ray_job(**OWN), wait_timeout=1)
    kube.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"pods": "2"}}}
    )
    eventually(lambda: kube.get("resourcequotas", "team")["status"].get("used"))
    assert run("ray_job", definition=ray_job("other", **OWN), allow_restart=True, check=True)["changed"]


@pytest.mark.usefixtures("ray")
def test_a_task_with_only_the_name_keeps_the_stored_excludes_and_settings(run, kube, tmp_path):
    (tmp_path / ".env").touch()
    manifest = ray_job(runtimeEnvYAML="excludes: [.env]", backoffLimit=1, **OWN)
    options = {"working_dir": str(tmp_path), "wait": False}
    run("ray_job", definition=manifest, cluster_domain="example.com", **options)
    attempt = stored_job(kube, "state")["attempt"]

    run("ray_job", name="job", **options)
    assert stored_job(kube, "state")["attempt"] == attempt

    run("ray_job", name="job", rerun=True, **options)
    (worker,) = pods(kube, "workers", stored_job(kube, "status")["rayClusterName"])
    assert stored_job(kube, "state")["attempt"] != attempt
    assert ".svc.example.com" in json.dumps(worker["spec"])


@pytest.mark.parametrize("check", [False, True])
def test_an_end_that_nobody_saw_is_previewed_and_no_retry_goes_without_its_code(run, kube, kubelet, tmp_path, check):
    run.failing("ray_job", definition=ray_job(backoffLimit=1, **OWN), working_dir=str(tmp_path), wait_timeout=1)
    status = {**stored_job(kube, "status"), "jobDeploymentStatus": "Running"}
    kube.patch("configmaps", "job-rayjob", {"data": {"status": json.dumps(status)}})
    (head,) = pods(kube, "headgroup", status["rayClusterName"])
    kubelet.set_status(head["metadata"]["name"], pod_status.failed(head))

    assert "Set working_dir again" in run.failing("ray_job", name="job", check=check)["msg"]
    preview = summary(run("ray_job", name="job", working_dir=str(tmp_path), check=True))
    assert preview.keys() >= {("delete", "Pod", "workers", "teardown"), ("submit", "RayJob", "", "missing")}


def test_the_playbook_uploads_the_current_folder_and_keeps_a_runtime_environments_spelling(editor, kube, tmp_path):
    (folder := tmp_path / "code").mkdir()
    (folder / "train.py").touch()
    variables = {"definition": ray_job(**OWN), "working_dir": ".", "wait_timeout": 1}
    variables["runtime_env"] = "env_vars: {V: 12.10, C: NO}"
    extra = json.dumps({f"rayjob_{name}": value for name, value in variables.items()})
    command = ["ansible-playbook", "rayops.k8s.run_rayjob", "-e", extra]
    run_in(tmp_path, *command, env={"KUBECONFIG": editor.kubeconfig}, cwd=folder, check_rc=False)
    assert stored_job(kube, "state")["package"] == content_digest(pack(str(folder)))
    runtime_env = json.loads(stored_job(kube, "manifest")["spec"]["runtimeEnvYAML"])
    assert runtime_env == {"env_vars": {"V": "12.10", "C": "NO"}}
