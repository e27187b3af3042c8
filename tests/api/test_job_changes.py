"""A change ends no running job unasked, and a run says what it ends."""

import pytest

from tests.support.clusters import pods, summary, uids, with_container, with_group
from tests.support.cron_jobs import miss_a_tick
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.release import run_released
from tests.support.waiting import eventually


def job_on(cluster=None, entrypoint="true", **fields):
    return ray_job(entrypoint, rayClusterSpec=(cluster or ray_cluster())["spec"], **fields)


def sized(replicas, **bounds):
    return job_on(with_group(ray_cluster(), replicas=replicas, **bounds))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("print(1)")
    return tmp_path / "code"


def test_counts_and_bounds_change_in_place(run, kube, ray):
    run("ray_job", definition=sized(2), wait=False)
    cluster, before = ray.job().cluster, uids(kube.list("pods"))

    preview = run("ray_job", definition=sized(3, maxReplicas=5), wait=False, check=True)
    assert summary(run("ray_job", definition=sized(3, maxReplicas=5), wait=False)) == summary(preview)
    assert (len(pods(kube, "workers", cluster)), before < uids(kube.list("pods"))) == (3, True)
    assert not run("ray_job", definition=sized(3, maxReplicas=5), wait=False)["changed"]

    run("ray_job", definition=sized(1), wait=False)
    assert (len(pods(kube, "workers", cluster)), len(ray.drains)) == (1, 2)

    ray.job().finish()
    run("ray_job", definition=sized(1))
    run("ray_job", definition=sized(4), wait=False)
    assert ([job.status for job in ray.submissions], len(pods(kube, "workers", cluster))) == (["SUCCEEDED"], 1)


def test_a_finished_job_says_when_it_ran(run, ray):
    ray.on_submit = lambda job: job.finish()
    assert run("ray_job", definition=sized(0), keeper=False)["notes"] == []
    again = run("ray_job", definition=sized(0))
    times = again["job"]["status"]["rayJobInfo"]
    assert f"Nothing ran now: RayJob job ran from {times['startTime']} to {times['endTime']}" in str(again["notes"])


@pytest.mark.parametrize("version", ["release", "second_release"])
def test_a_job_of_an_earlier_release_is_resized_and_not_run_anew(request, run, kube, ray, editor, version):
    where = {"kubeconfig": editor.kubeconfig, "namespace": kube.namespace, "wait": False}
    run_released(request.getfixturevalue(version), "ray_job", definition=sized(1), **where)
    before = uids(kube.list("pods"))
    run("ray_job", definition=sized(1), wait=False)
    assert uids(kube.list("pods")) == before
    run("ray_job", definition=sized(2), wait=False)
    assert ([job.status for job in ray.submissions], len(uids(kube.list("pods")) - before)) == (["RUNNING"], 1)


def test_any_other_change_is_refused_while_the_job_runs(run, ray, audit, folder):
    options = {"definition": job_on(), "working_dir": str(folder), "wait": False}
    run("ray_job", **options)
    mark = audit.mark()
    for field, change in [
        ("spec.entrypoint", {"definition": job_on(entrypoint="false")}),
        ("spec.rayClusterSpec", {"definition": job_on(with_container(ray_cluster(), image="rayproject/ray:next"))}),
        ("spec.rayClusterSpec", {"definition": job_on(ray_cluster(groups={"workers": 1, "more": 1}))}),
        ("spec.runtimeEnvYAML", {"runtime_env": {"env_vars": {"A": "b"}}}),
        ("working_dir", {"working_dir": None}),
        ("working_dir", {"working_dir": "examples/job", "check": True}),
    ]:
        message = run.failing("ray_job", **options | change)["msg"]
        assert [words for words in (field, ray.job().id, "allow_restart") if words not in message] == []
    assert (audit.writes(since=mark), ray.job().status) == ([], "RUNNING")

    (folder / "train.py").write_text("print(2)")
    assert f"stops job {ray.job().id}" in run("ray_job", allow_restart=True, keeper=False, **options)["notes"][0]
    assert [job.status for job in ray.submissions] == ["STOPPED", "RUNNING"]

    # The record still says that it runs.
    ray.job(2).finish()
    (folder / "train.py").write_text("print(3)")
    assert (run("ray_job", **options)["notes"], ray.job(3).files) == ([], {"train.py": "print(3)"})


@pytest.mark.parametrize("state", ["absent", "suspended"])
def test_the_playbook_names_the_job_that_it_ends(playbook, run, ray, state):
    run("ray_job", definition=job_on(), wait=False)
    words = f"This run stops job {ray.job().id}, which has been on RayCluster {ray.job().cluster} since"
    assert words in run("ray_job", name="job", state=state, check=True)["notes"][0]
    assert words in playbook("run_rayjob", rayjob_name="job", rayjob_state=state).output


def test_a_suspension_by_the_manifest_keeps_a_jobs_code_and_its_result(run, ray, account, folder):
    options = {"definition": job_on(), "wait": False, "keeper": True, "kubeconfig": account("admin").kubeconfig}
    run("ray_job", working_dir=str(folder), **options)
    run("ray_job", state="suspended", **options)
    run("ray_job", state="present", **options)
    assert ray.job(2).package == ray.job(1).package

    ray.job(2).finish("the result\n")
    run("ray_job", name="job")
    assert run("ray_job", state="suspended", **options)["logs"] == "the result\n"


@pytest.mark.extended
def test_a_cron_job_names_the_job_that_it_leaves_or_ends(run, server, kube, ray, account, tmp_path):
    run("ray_cluster", definition=ray_cluster(groups={}))
    manifest = ray_cron_job("@yearly", clusterSelector={"ray.io/cluster": "demo"})
    run("ray_cron_job", definition=manifest, wait=False, kubeconfig=account("admin").kubeconfig)
    name = miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: ray.submissions)
    notes = run("ray_cron_job", name="nightly", state="suspended", wait=False)["notes"]
    assert (f"What it has started goes on: RayJob {name}." in notes, ray.job().status) == (True, "RUNNING")
    assert f"stops job {ray.job().id}" in run("ray_cron_job", name="nightly", state="absent")["notes"][0]


def test_unfetched_artifacts_outlast_a_suspension_and_are_not_given_up_in_silence(run, kube, ray):
    manifest = job_on(shutdownAfterJobFinishes=True)
    run("ray_job", definition=manifest, artifacts=["*.pt"], wait=False)
    ray.job().finish()
    for change in [{"definition": job_on(entrypoint="false"), "artifacts": ["*.pt"]}, {"definition": manifest}]:
        assert "never fetched" in run("ray_job", wait=False, check=True, **change)["notes"][1]
    before = uids(kube.list("pods"))
    run("ray_job", definition=manifest, state="suspended")
    assert uids(kube.list("pods")) == before
