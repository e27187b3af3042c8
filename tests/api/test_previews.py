"""For every kind: check mode names the actions of the real run, and `changed` means more than a new status."""

import json

import pytest

from tests.support.clusters import await_deletions, nobody_acts, summary, with_container
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.objects import ray_job
from tests.support.services import edited, example_service
from tests.support.waiting import eventually

OWN = {"rayClusterSpec": ray_cluster()["spec"]}
SHUTDOWN = {**OWN, "shutdownAfterJobFinishes": True}
SELECTED = {"clusterSelector": {"ray.io/cluster": "demo"}}
SERVICE = example_service(rayClusterDeletionDelaySeconds=0)[1]


def all_but_statuses(kube, ray):
    def content(obj):
        data = obj.get("data", {})
        stored = [data.get("manifest"), json.loads(data.get("state", "{}")).get("settings")]
        labels = {**obj["metadata"].get("labels", {}), "rayops.k8s/state": None}
        return obj["metadata"]["uid"], labels, obj.get("spec"), stored

    await_deletions(kube)
    objects = [*kube.list("configmaps", "rayops.k8s/record"), *kube.list("pods"), *kube.list("services")]
    return [*map(content, objects), [job.status for job in ray.submissions], len(ray.serve_configs)]


@pytest.fixture
def compare(run, kube, ray, audit):
    def both(module, verbs, *, fails=False, **options):
        before, mark = all_but_statuses(kube, ray), audit.mark()
        preview = run(module, check=True, **options)
        assert (all_but_statuses(kube, ray), audit.writes(since=mark)) == (before, [])
        real = (run.failing if fails else run)(module, **options)
        assert summary(preview) == summary(real)
        assert {action["verb"] for action in real["actions"]} == set(verbs.split())
        assert preview["changed"] == real["changed"] == (all_but_statuses(kube, ray) != before)

    return both


def test_a_cluster(compare):
    manifest = ray_cluster()
    for verbs, options in [
        ("create", {"definition": manifest}),
        ("", {"definition": manifest}),
        ("update create", {"definition": ray_cluster(groups={"workers": 2})}),
        ("update drain delete", {"definition": manifest}),
        ("update drain delete create", {"definition": with_container(manifest, image="ray:next")}),
        ("update", {"name": "demo", "redis_cleanup": False}),
        ("update delete", {"name": "demo", "state": "suspended"}),
        ("update create", {"name": "demo", "state": "present"}),
        ("delete", {"name": "demo", "state": "absent"}),
        ("", {"name": "demo", "state": "absent"}),
    ]:
        compare("ray_cluster", verbs, **options)


def test_a_service(compare):
    reconfigured = edited(SERVICE, {"serveConfigV2.applications.0.import_path": "other:app"})
    upgraded = edited(reconfigured, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"})
    for verbs, options in [
        ("create update", {"definition": SERVICE}),
        ("", {"definition": SERVICE}),
        ("update", {"definition": reconfigured}),
        ("update", {"name": "greeter", "redis_cleanup": False}),
        ("update create delete", {"definition": upgraded}),
        ("update create", {"definition": edited(upgraded, {"rayClusterConfig.workerGroupSpecs.0.replicas": 2})}),
        ("update delete", {"name": "greeter", "state": "suspended"}),
        ("update create", {"name": "greeter", "state": "present"}),
        ("delete", {"name": "greeter", "state": "absent"}),
    ]:
        compare("ray_service", verbs, **options)


def test_a_job_that_runs(compare):
    for verbs, options in [
        ("create submit", {"definition": ray_job(**OWN)}),
        ("", {"definition": ray_job(**OWN)}),
        ("update", {"name": "job", "redis_cleanup": False}),
        ("update stop delete create submit", {"definition": ray_job("other", **OWN)}),
        ("update stop delete", {"name": "job", "state": "suspended"}),
        ("update create submit", {"name": "job", "state": "present"}),
        ("stop", {"name": "job", "state": "stopped"}),
        ("delete", {"name": "job", "state": "absent"}),
    ]:
        compare("ray_job", verbs, wait=False, allow_restart=True, **options)


def test_a_job_that_ends(compare, ray):
    ray.on_submit = lambda job: job.finish()
    workers_go = {"onSuccess": {"policy": "DeleteWorkers"}, "onFailure": {"policy": "DeleteNone"}}
    for verbs, options in [
        ("create submit delete", {"definition": ray_job(**SHUTDOWN)}),
        ("", {"definition": ray_job(**SHUTDOWN)}),
        ("update create submit delete", {"definition": ray_job(**OWN, deletionStrategy=workers_go), "rerun": True}),
        ("update delete", {"definition": ray_job(**SHUTDOWN)}),
    ]:
        compare("ray_job", verbs, **options)


@pytest.mark.parametrize(("spec", "verbs"), [(SELECTED, ""), (SHUTDOWN, "delete")])
def test_a_job_that_ended_unseen(compare, run, ray, spec, verbs):
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", definition=ray_job(**spec), wait=False)
    ray.job().finish()
    compare("ray_job", verbs, name="job")


def test_a_job_past_its_deadline(compare, run, kube):
    run("ray_job", definition=ray_job(activeDeadlineSeconds=600, **SHUTDOWN), wait=False)
    status = json.loads(kube.get("configmaps", "job-rayjob")["data"]["status"])
    long_ago = json.dumps({**status, "startTime": "2020-01-01T00:00:00Z"})
    kube.patch("configmaps", "job-rayjob", {"data": {"status": long_ago}})
    compare("ray_job", "stop delete", name="job", fails=True)


def test_stopping_a_job_that_is_still_initializing(compare, kube, kubelet, ray, editor):
    kubelet.start_pods = False
    starting = ModuleProcess("ray_job", definition=ray_job(**SHUTDOWN), kubeconfig=editor.kubeconfig)
    eventually(lambda: len(kube.list("pods")) == 2 and nobody_acts(kube))
    starting.kill()
    compare("ray_job", "stop delete", name="job", state="stopped")
    assert ray.submissions == []
