"""What a person sees the next morning: with the playbooks, and with only kubectl."""

import re

import pytest

from tests.support import pod_status
from tests.support.bundles import files_in
from tests.support.clusters import evict, names, pods
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.waiting import eventually

OWN = {"rayClusterSpec": ray_cluster()["spec"], "shutdownAfterJobFinishes": True}
PRINTED = 'Traceback (most recent call last):\n  File "a.py"\nKeyError: {{ 6 * 7 }} \x1b[2J\n'


def labelled(manifest, **labels):
    return {**manifest, "metadata": {**manifest["metadata"], "labels": labels}}


def test_the_playbooks_tell_a_viewer_what_has_failed_and_change_nothing(run, playbook, ray, account, audit, tmp_path):
    run("ray_cluster", definition=ray_cluster())
    run("ray_cron_job", definition=ray_cron_job(**OWN), kubeconfig=account("admin").kubeconfig, wait=False)
    ray.on_submit = lambda job: job.fail(PRINTED)
    result = run.failing("ray_job", definition=ray_job(backoffLimit=1, **OWN), bundle_dest=str(tmp_path / "logs"))
    for attempt, path in zip(result["attempts"], result["bundles"], strict=True):
        assert f"{attempt['cluster']}/cluster.json" in files_in({"path": path})
    mark, viewer = audit.mark(), account("view").kubeconfig

    status = playbook("ray_status", ray_kubeconfig=viewer, ray_history="true").output
    story = playbook("show_rayjob", rayjob_kubeconfig=viewer, rayjob_name="job").output

    for row in (
        r"RayCluster +demo +Ready",
        r"RayJob +job +Failed .* failed \(Exception\)",
        r"RayCronJob +nightly +Scheduled .*T03:00",
    ):
        assert re.search(row, status)
    assert all(f"attempt {number}: failed" in status and f"Attempt {number}, on" in story for number in (1, 2))
    assert all("It raised KeyError: {{ 6 * 7 }}" in output and "\x1b" not in output for output in (status, story))
    assert audit.writes(since=mark) == []
    for name, words in (("nightly", "has no job"), ("other", "There is no RayJob or RayCronJob other")):
        assert words in run.failing("ray_job_info", name=name, or_cron_job=True)["msg"]


@pytest.mark.usefixtures("kubelet")
def test_a_record_has_the_manifests_labels_and_its_state(run, kube, kubelet):
    def found(selector):
        return names(kube.list("configmaps", f"rayops.k8s/record,{selector}"))

    tracking = {"app.kubernetes.io/instance": "app", "applyset.kubernetes.io/part-of": "set"}
    run("ray_cluster", definition=labelled(ray_cluster(), team="ml", stage="dev", **tracking))
    kube.patch("configmaps", "demo-raycluster", {"metadata": {"labels": {"backup": "yes"}}})
    assert found("team=ml,stage=dev,rayops.k8s/state=Ready") == ["demo-raycluster"]
    assert [found(label) for label in tracking] == [[], []]

    run("ray_cluster", definition=labelled(ray_cluster(), team="data"))
    (worker,) = pods(kube, "workers")
    kubelet.set_status(worker["metadata"]["name"], pod_status.unready(worker))
    run("ray_cluster_status", name="demo")
    assert found("team=data,!stage,backup=yes,rayops.k8s/state=NotReady") == ["demo-raycluster"]


def test_a_waiting_job_notes_an_eviction_as_the_api_server_tells_it(run, playbook, kube, ray):
    running = playbook.start("run_rayjob", rayjob_definition=ray_job(**OWN), rayjob_max_recoveries="1")
    job = ray.job()
    eventually(lambda: kube.list("configmaps", "rayops.k8s/state=Running"))
    (worker,) = names(pods(kube, "workers", job.cluster))

    assert evict(kube, worker)
    eventually(lambda: [event for event in kube.list("events") if event["reason"] == "Evicted"])
    job.fail("Traceback (most recent call last):\nray.exceptions.NodeDiedError: Task failed\n")
    ray.job(2).finish()

    assert re.search(f"attempt 1 failed: Worker Pod {worker} on node .* was evicted", running.wait().output)
    assert [one["pod"] for one in run("ray_job_info", name="job")["incidents"]] == [worker]


@pytest.mark.parametrize(
    ("module", "options", "words"),
    [
        ("ray_cron_job", {"artifacts": ["model/*"]}, "mount a PersistentVolumeClaim"),
        ("ray_cron_job", {"max_recoveries": -1}, "max_recoveries is -1"),
        ("ray_job", {"fail_on_exit_codes": [3, 0]}, "fail_on_exit_codes has 0"),
        ("ray_job", {"bundle_dest": "/dev/null/logs"}, "bundle_dest /dev/null/logs cannot be written"),
    ],
)
def test_what_cannot_work_is_refused_before_any_write(run, audit, module, options, words):
    mark, manifest = audit.mark(), (ray_job if module == "ray_job" else ray_cron_job)(**OWN)
    assert words in run.failing(module, definition=manifest, **options)["msg"]
    assert audit.writes(since=mark) == []
