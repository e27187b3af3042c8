"""Edits to a running cluster. No Ray runs here, so replacing a running worker takes `force`."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.lease import lease_body
from tests.support import pod_status
from tests.support.clusters import condition, group_of, names, pods, stored, summary, uids, with_container, with_group
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually
from tests.support.watching import extremes

pytestmark = pytest.mark.usefixtures("kubelet")

BASE = ray_cluster(groups={"workers": 4, "other": 1})
NEXT = with_container(BASE, image="rayproject/ray:next")
NEW_HEAD = with_container(BASE, "headgroup", env=[{"name": "A", "value": "1"}])


def images(kube, group="workers"):
    return sorted(pod["spec"]["containers"][0]["image"].partition(":")[2] for pod in pods(kube, group))


@pytest.fixture
def before(run, kube, kubelet):
    run("ray_cluster", definition=BASE)
    return uids(pods(kube))


@pytest.mark.parametrize(
    ("bounds", "fewest_ready", "most"),
    [({}, 3, 4), ({"max_unavailable": "50%"}, 2, 4), ({"max_unavailable": 0, "max_surge": 2}, 4, 6)],
)
def test_only_the_changed_group_rolls_within_its_bounds(run, kube, before, bounds, fewest_ready, most):
    untouched = before - uids(pods(kube, "workers"))
    with extremes(kube, "ray.io/group=workers") as seen:
        result = run("ray_cluster", definition=NEXT, force=True, diff=True, **bounds)
    assert (seen.fewest_ready, seen.most) == (fewest_ready, most)
    assert images(kube) == ["next"] * 4
    assert before & uids(pods(kube)) == untouched
    assert "restart caused by template.spec.containers[ray-worker].image" in result["diff"]["prepared"]
    assert condition(result["cluster"]["status"], "UpToDate")["status"] == "True"


def test_a_broken_image_costs_one_batch_and_the_old_manifest_restores_the_group(run, kube, kubelet, before):
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName", "no such image")
    for _ in range(2):
        assert "no such image" in run.failing("ray_cluster", definition=NEXT, force=True)["msg"]
        assert images(kube) == ["next", "test", "test", "test"]
    assert stored(kube, "status")["outdatedPods"] == 3
    assert condition(stored(kube, "status"), "UpToDate")["status"] == "False"

    kubelet.status_for = None
    run("ray_cluster", definition=BASE)
    assert images(kube) == ["test"] * 4
    assert len(before - uids(pods(kube))) == 1


def test_edits_that_need_no_restart_cause_none(run, kube, before):
    edited = with_group(BASE, minReplicas=1, maxReplicas=9)
    edited["spec"]["headServiceAnnotations"] = {"a": "b"}
    for group in ("headgroup", "workers"):
        group_of(edited, group)["template"]["metadata"] = {"labels": {"team": "ml"}, "annotations": {"note": "x"}}
    kube.patch("pods", names(pods(kube, "workers"))[0], {"metadata": {"labels": {"theirs": "yes"}}})
    run("ray_cluster", definition=edited)
    assert len(kube.list("pods", "team=ml")) == 5
    assert not run("ray_cluster", definition=edited)["changed"]

    run("ray_cluster", definition=BASE)
    assert (len(kube.list("pods", "team")), len(kube.list("pods", "theirs"))) == (0, 1)
    assert not any("note" in pod["metadata"]["annotations"] for pod in pods(kube))
    assert uids(pods(kube)) == before


def test_groups_are_added_renamed_and_removed(run, kube, before):
    workers = uids(pods(kube, "workers"))
    run("ray_cluster", definition=ray_cluster(groups={"renamed": 1, "workers": 4}), force=True)
    assert (len(pods(kube, "other")), len(pods(kube, "renamed"))) == (0, 1)
    assert [g["groupName"] for g in stored(kube, "manifest")["spec"]["workerGroupSpecs"]] == ["workers", "renamed"]

    added = {**group_of(BASE), "groupName": "added", "replicas": 2}
    run("ray_worker_group", cluster="demo", definition=added)
    assert not run("ray_worker_group", cluster="demo", definition=added)["changed"]
    run("ray_worker_group", cluster="demo", name="renamed", state="absent", force=True)
    assert (len(pods(kube, "renamed")), len(pods(kube, "added"))) == (0, 2)
    assert uids(pods(kube, "workers")) == workers


def test_a_head_change_without_consent_writes_nothing(run, audit, before):
    mark = audit.mark()
    message = run.failing("ray_cluster", definition=NEW_HEAD)["msg"]
    assert "template.spec.containers[ray-head].env" in message
    assert "allow_head_restart" in message
    assert {request.verb for request in audit.requests(since=mark)} == {"get", "list"}


@pytest.mark.parametrize("consent", ["option", "manifest"])
def test_a_head_change_with_consent_replaces_every_pod_and_never_runs_two_heads(run, kube, kubelet, before, consent):
    manifest = copy.deepcopy(NEW_HEAD)
    if consent == "manifest":
        manifest["spec"]["upgradeStrategy"] = {"type": "Recreate"}
    kubelet.finish_deletions = False
    options = {"definition": manifest, "allow_head_restart": consent == "option", "diff": True, "wait_timeout": 1}
    result = run.failing("ray_cluster", **options)
    assert "every Pod is replaced with the head" in result["diff"]["prepared"]
    assert pods(kube) == []
    kubelet.finish_deletions = True
    run("ray_cluster", name="demo")
    assert len(uids(pods(kube)) - before) == 6


def test_consent_ends_with_the_edit_that_it_was_given_for(run, kube, before):
    # What a run leaves behind when it dies just after storing its spec and consent.
    state = {**stored(kube, "state"), "head_restart": pods(kube, "headgroup")[0]["metadata"]["uid"]}
    kube.patch("configmaps", "demo-raycluster", {"data": {"state": json.dumps(state)}})
    run("ray_cluster", definition=BASE)
    assert "allow_head_restart" in run.failing("ray_cluster", definition=NEW_HEAD)["msg"]
    assert uids(pods(kube)) == before


def test_a_new_cluster_waits_for_the_head_of_one_that_had_its_name(run, kube, kubelet, before):
    kubelet.finish_deletions = False
    run("ray_cluster", name="demo", state="absent", wait=False)
    run.failing("ray_cluster", definition=BASE, wait_timeout=1)
    assert pods(kube) == []
    kubelet.finish_deletions = True
    assert run("ray_cluster", definition=BASE)["cluster"]["status"]["state"] == "ready"


def test_a_head_that_never_ran_is_replaced_without_consent(run, kube, kubelet):
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName")
    run.failing("ray_cluster", definition=BASE)
    kubelet.status_for = None
    result = run("ray_cluster", definition=NEW_HEAD, wait=False)
    assert summary(result)["delete", "Pod", "headgroup", "outdated"] == 1


@pytest.mark.parametrize("consent", [False, True])
def test_a_head_that_starts_just_before_it_is_replaced_needs_consent_after_all(run, kube, kubelet, consent):
    kubelet.start_pods = False
    run("ray_cluster", definition=BASE, wait=False)
    (head,) = pods(kube, "headgroup")
    kube.create(lease_body("demo-raycluster", None, "another run"))

    def start_the_head_while_the_run_waits():
        eventually(lambda: stored(kube, "generation") == 2)
        kubelet.set_status(head["metadata"]["name"], pod_status.ready(head))
        kube.delete("leases", "demo-raycluster")
        kubelet.start_pods = True

    with ThreadPoolExecutor(1) as pool:
        pool.submit(start_the_head_while_the_run_waits)
        result = (run if consent else run.failing)("ray_cluster", definition=NEW_HEAD, allow_head_restart=consent)
    assert (uids(pods(kube, "headgroup")) != uids([head])) == consent
    assert consent or "run again with allow_head_restart" in result["msg"]


def test_strategy_none_and_scaling_roll_nothing(run, kube, before):
    manifest = with_container(NEW_HEAD, image="rayproject/ray:next")
    manifest["spec"]["upgradeStrategy"] = {"type": "None"}
    assert run("ray_cluster", definition=manifest)["cluster"]["status"]["outdatedPods"] == 5
    assert uids(pods(kube)) == before


def test_scaling_leaves_an_unfinished_rollout_alone(run, kube, kubelet, before):
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName")
    run.failing("ray_cluster", definition=NEXT, force=True)
    kubelet.status_for, stuck = None, uids(pods(kube))
    run("ray_worker_group", cluster="demo", name="other", replicas=2, force=True)
    run("ray_worker_group", cluster="demo", name="workers", replicas=5, force=True, wait=False)
    assert stuck < uids(pods(kube))


def test_suspend_and_resume(run, kube, before):
    token = kube.get("secrets", "demo")["data"]
    status = run("ray_cluster", name="demo", state="suspended", force=True)["cluster"]["status"]
    assert (status["state"], kube.list("pods")) == ("suspended", [])
    assert condition(status, "RayClusterProvisioned")["status"] == "False"
    again = run("ray_cluster", definition=BASE)
    assert not again["changed"]
    assert "is suspended" in again["notes"][0]
    run("ray_cluster", definition={**BASE, "spec": {**BASE["spec"], "suspend": False}})
    assert (len(pods(kube)), kube.get("secrets", "demo")["data"]) == (6, token)

    run("ray_worker_group", cluster="demo", name="workers", state="suspended", force=True)
    assert run("ray_cluster", definition=BASE)["cluster"]["status"]["desiredWorkerReplicas"] == 1
    assert len(pods(kube)) == 2
    run("ray_worker_group", cluster="demo", name="workers", state="present")
    assert len(pods(kube)) == 6
