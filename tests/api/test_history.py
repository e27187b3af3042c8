"""Revisions of clusters and services, and going back to one."""

import json

import pytest

from tests.support import pod_status
from tests.support.clusters import container_of, is_ready, nobody_acts, pods, stored, summary, uids, with_container
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.services import edited, example_service, stored_service
from tests.support.waiting import eventually

PASSWORD = "correct-horse-battery"
GOOD = with_container(ray_cluster(), env=[{"name": "DB_PASSWORD", "value": PASSWORD}])

pytestmark = pytest.mark.usefixtures("ray")


def history(run):
    return run("ray_cluster_info", name="demo")["clusters"][0]["history"]


def test_a_rollback_needs_only_the_name_and_keeps_the_count(run, playbook, kube, kubelet):
    run("ray_cluster", definition=GOOD, change_cause="first")
    run("ray_worker_group", cluster="demo", replicas=2)
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName", "no such image")
    bad = with_container(ray_cluster(groups={"workers": 2}), image="ray:nope")
    run.failing("ray_cluster", definition=bad, redis_cleanup=False, change_cause="a new image")
    kubelet.status_for = None

    assert (
        "~ spec.workerGroupSpecs"
        in run("ray_cluster", name="demo", revision=1, check=True, diff=True)["diff"]["prepared"]
    )
    output = playbook("rollback_raycluster", raycluster_name="demo").output

    assert "other documents are not rolled back" in output
    assert all(container_of(GOOD)["env"][0] in pod["spec"]["containers"][0]["env"] for pod in pods(kube, "workers"))
    assert container_of(stored(kube, "manifest"))["image"] == container_of(GOOD)["image"]
    assert ([is_ready(pod) for pod in pods(kube, "workers")], stored(kube, "state").get("settings")) == (
        [True] * 2,
        None,
    )
    entries = history(run)
    assert [entry["cause"] for entry in entries] == ["first", "a new image", "rollback to revision 1"]
    assert all(entry["user"].startswith("system:serviceaccount:") and entry["time"] for entry in entries)
    assert any("ray:nope" in line for line in entries[1]["changes"])
    assert PASSWORD not in json.dumps([entries, output, kube.list("events")])
    assert [event["reason"] for event in kube.list("events")] == ["Revised"] * 2


def test_a_rollback_that_is_killed_halfway_is_not_undone_by_the_next(run, kube, kubelet, editor):
    run("ray_cluster", definition=GOOD)
    run("ray_cluster", definition=with_container(GOOD, image="ray:next"))
    kubelet.start_pods = False
    rollback = ModuleProcess("ray_cluster", name="demo", revision="previous", kubeconfig=editor.kubeconfig)
    eventually(
        lambda: (
            stored(kube, "state")["revision"]["revision"] == 3
            and not all(map(is_ready, pods(kube)))
            and nobody_acts(kube)
        )
    )
    rollback.kill()
    # Once its Pod is Ready the rollback has ended, and another one would rightly undo it.
    run("ray_cluster", name="demo", revision="previous", wait=False)
    kubelet.start_pods = True
    run("ray_cluster", name="demo")
    assert (pods(kube, "workers")[0]["spec"]["containers"][0]["image"], len(history(run))) == ("rayproject/ray:test", 3)


@pytest.mark.slow
def test_it_is_bounded_and_a_record_without_it_gains_it_with_no_restart(run, kube):
    run("ray_cluster", definition=GOOD)
    state, before = stored(kube, "state"), uids(pods(kube))
    del state["revision"]
    kube.patch("configmaps", "demo-raycluster", {"data": {"state": json.dumps(state)}})
    assert [(entry["revision"], entry["user"]) for entry in history(run)] == [(1, None)]

    for number in range(50):
        run("ray_cluster", definition={**GOOD, "spec": {**GOOD["spec"], "headServiceAnnotations": {"n": str(number)}}})

    assert [entry["revision"] for entry in history(run)] == list(range(42, 52))
    assert (len(kube.list("secrets", "rayops.k8s/revision-of")), uids(pods(kube))) == (9, before)
    assert "it has 42, 43" in run.failing("ray_cluster", name="demo", revision=3)["msg"]
    assert "no manifest" in run.failing("ray_cluster", definition=GOOD, revision=45)["msg"]


def test_a_service_goes_back(run, playbook, kube, ray):
    service = example_service(rayClusterDeletionDelaySeconds=0)[1]
    run("ray_service", definition=service)
    first = stored_service(kube, "manifest")["spec"]["serveConfigV2"]
    run("ray_service", definition=edited(service, {"serveConfigV2.applications.0.import_path": "other:app"}))
    preview = run("ray_service", name="greeter", revision="previous", check=True)
    assert ("update", "ServeConfig", "", "changed") in summary(preview)

    playbook("rollback_rayservice", rayservice_name="greeter")

    assert stored_service(kube, "manifest")["spec"]["serveConfigV2"] == first
    assert ray.serve_configs[-1] == ray.serve_configs[0]
    assert [entry["revision"] for entry in run("ray_service_info")["services"][0]["history"]] == [1, 2, 3]
