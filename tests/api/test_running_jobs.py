"""RayJobs on a cluster that is already there, against the stand-in for Ray."""

import json

import pytest

from tests.support.clusters import names, summary
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.stand_in_ray.jobs import Job
from tests.support.waiting import eventually

ON_DEMO = {"clusterSelector": {"ray.io/cluster": "demo"}}


@pytest.fixture(autouse=True)
def _cluster(run, ray):
    run("ray_cluster", definition=ray_cluster(groups={}))


def statuses(ray):
    return [job.status for job in ray.submissions]


def test_an_entrypoint_runs_intact_once_and_anew_on_request(run, ray):
    ray.on_submit = Job.execute
    job = {"name": "quotes", "cluster": "demo", "runtime_env": {"env_vars": {"WHO": "the cluster"}}}
    job["entrypoint"] = """echo 'single $WHO' && echo "double $WHO" | tr a-z A-Z"""
    predicted, first = run("ray_job", check=True, **job), run("ray_job", **job)
    assert summary(predicted) == summary(first)
    assert {"single $WHO", "DOUBLE THE CLUSTER"} <= set(first["logs"].splitlines())
    assert not run("ray_job", **job)["changed"]
    anew = run("ray_job", name="quotes", rerun=True)["job"]
    assert anew["status"]["jobId"] != first["job"]["status"]["jobId"]
    assert anew["metadata"]["generation"] == anew["status"]["observedGeneration"] == 1


def test_a_killed_playbook_picks_up_the_same_submission(playbook, kube, ray):
    job = {"rayjob_name": "long", "rayjob_cluster": "demo", "rayjob_entrypoint": "python train.py"}
    running = playbook.start("run_rayjob", **job)
    ray.job().log = "started\n"
    eventually(lambda: "long | started" in running.output)
    running.kill()
    # As if the reply to the submission had been lost too.
    status = json.loads(kube.get("configmaps", "long-rayjob")["data"]["status"])
    status["jobDeploymentStatus"] = "Initializing"
    kube.patch("configmaps", "long-rayjob", {"data": {"status": json.dumps(status)}})
    ray.job().finish("ended\n")
    assert "long | ended" in playbook("run_rayjob", **job).output
    assert statuses(ray) == ["SUCCEEDED"]


def test_each_way_of_ending_a_job_stops_it_in_ray(run, kube, ray):
    def manifest(entrypoint="sleep 600", **fields):
        return ray_job(entrypoint, "ends", **ON_DEMO, **fields)

    assert "activeDeadlineSeconds (4 s)" in run.failing("ray_job", definition=manifest(activeDeadlineSeconds=4))["msg"]
    run("ray_job", definition=manifest("sleep 601"), wait=False)
    assert run("ray_job", name="ends", state="suspended")["job"]["status"]["jobDeploymentStatus"] == "Suspended"
    run("ray_job", name="ends", state="present", wait=False)
    replaced = run("ray_job", definition=manifest("sleep 602"), allow_restart=True, wait=False)
    assert ("stop", "RayJob", "", "changed") in summary(replaced)
    assert run("ray_job", name="ends", state="stopped")["job"]["status"]["jobStatus"] == "STOPPED"
    run("ray_job", name="ends", rerun=True, wait=False)
    run("ray_job", name="ends", state="absent")
    assert statuses(ray) == ["STOPPED"] * 5
    assert "ends-rayjob" not in names(kube.list("configmaps"))


def test_a_job_that_ended_unseen_is_not_run_again_by_a_resume_or_by_its_own_log(run, ray, tmp_path):
    job = {"name": "unseen", "cluster": "demo", "entrypoint": "python code.py", "working_dir": str(tmp_path)}
    job["log_dest"] = str(tmp_path / "job[1].log")
    (tmp_path / "code.py").touch()
    run("ray_job", wait=False, **job)
    ray.job().finish("the result\n")
    assert run("ray_job_info", name="unseen")["job"]["status"]["jobStatus"] == "SUCCEEDED"
    run("ray_job", state="suspended", **job)
    assert run("ray_job", state="present", **job)["logs"] == (tmp_path / "job[1].log").read_text() == "the result\n"
    assert statuses(ray) == ["SUCCEEDED"]


def test_a_folder_in_the_image_and_a_delayed_cleanup(run, kube, ray):
    ray.on_submit = Job.execute
    rules = [{"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 5}}]
    fields = {"runtimeEnvYAML": "working_dir: /usr/share", "deletionStrategy": {"deletionRules": rules}}
    result = run("ray_job", definition=ray_job("pwd", "later", **ON_DEMO, **fields))
    assert "\n/usr/share\n" in f"\n{result['logs']}"
    assert result["cleanup"]["by"] == "next run"
    eventually(lambda: run("ray_job", name="later")["cleanup"]["by"] == "done", interval=1)
    assert kube.get("configmaps", "later-rayjob") is None
