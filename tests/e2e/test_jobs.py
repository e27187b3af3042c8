"""RayJobs on real Ray."""

import json

import pytest

from tests.support.clusters import names, with_container
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually


def head_only(server):
    return ray_cluster(image=server.image, groups={}, rayVersion=server.ray_version)


def test_the_example_makes_a_cluster_runs_a_local_script_and_removes_the_cluster(playbook, run, kube, audit):
    output = playbook("run_rayjob", rayjob_src="examples/rayjob.yaml", rayjob_working_dir="examples/job").output
    assert "where | Tasks ran on: where-" in output
    assert "-workers-worker-" in output
    assert (kube.list("pods"), kube.list("services"), kube.list("secrets")) == ([], [], [])

    mark = audit.mark()
    again = run("ray_job", src="examples/rayjob.yaml", working_dir="examples/job")
    assert (again["changed"], audit.writes(since=mark), again["cleanup"]["by"]) == (False, [], "done")
    assert "Tasks ran on" in again["logs"]


@pytest.mark.extended
def test_a_failing_script_fails_the_play_with_its_traceback_and_still_cleans_up(playbook, server, kube, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/fail.py").write_text(
        "import os\nprint(os.environ['RAY_AUTH_TOKEN'])\nraise KeyError('the cause')\n"
    )
    job = {"name": "doomed", "image": server.image, "workers": "0", "entrypoint": "python fail.py"}
    job |= {"working_dir": tmp_path / "code", "log_dest": tmp_path / "job.log"}
    result = playbook("run_rayjob", check_rc=False, **{f"rayjob_{name}": value for name, value in job.items()})
    assert result.rc != 0
    for expected in (
        "failed with exit code 1",
        "Traceback (most recent call last)",
        "KeyError: 'the cause'",
        "doomed | ********",
    ):
        assert expected in result.output
    assert "KeyError" in (tmp_path / "job.log").read_text()
    assert kube.list("pods") == []


@pytest.mark.extended
def test_the_keeper_enforces_the_deadline_saves_the_log_and_cleans_up(run, server, kube, account):
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "app"}, "stringData": {"PW": "Tr0ub4dor"}})
    cluster = with_container(head_only(server), "headgroup", envFrom=[{"secretRef": {"name": "app"}}])
    # More than the keeper could hold in its memory.
    entrypoint = "seq -f '%060.0f' 1000000; echo started with $PW; touch /tmp/started; sleep 600"
    manifest = ray_job(entrypoint, rayClusterSpec=cluster["spec"], shutdownAfterJobFinishes=True)
    options = {"kubeconfig": account("admin").kubeconfig, "keeper": True, "wait": False}
    assert run("ray_job", definition=manifest, **options)["cleanup"]["by"] == "keeper"
    (head,) = names(kube.list("pods", "ray.io/node-type=head"))
    eventually(lambda: "started" in kube.exec(head, "ls", "/tmp"), interval=1)

    # Stored behind the run's back, so that only the keeper can act on it.
    record = kube.get("configmaps", "job-rayjob")
    stored = json.loads(record["data"]["manifest"])
    stored["spec"]["activeDeadlineSeconds"] = 1
    kube.patch("configmaps", "job-rayjob", {"data": {"manifest": json.dumps(stored)}})

    eventually(lambda: not kube.list("pods") and not kube.list("deployments"), timeout=90)
    info = run("ray_job_info", name="job")
    assert (info["job"]["status"]["reason"], info["job"]["status"]["jobStatus"]) == ("DeadlineExceeded", "STOPPED")
    assert info["logs"].endswith("1000000\nstarted with ********\n")


def test_a_failed_attempt_is_retried_even_under_a_fixed_id(run, server):
    run("ray_cluster", definition=head_only(server))
    entrypoint = "[ -e /tmp/tried ] || { touch /tmp/tried; exit 7; }"
    manifest = ray_job(entrypoint, "flaky", clusterSelector={"ray.io/cluster": "demo"}, backoffLimit=1, jobId="fixed")
    status = run("ray_job", definition=manifest)["job"]["status"]
    assert (status["failed"], status["succeeded"], status["jobId"]) == (1, 1, "fixed")
    assert "another job with the id fixed" in run.failing("ray_job", definition=manifest, name="other")["msg"]
