"""What others have done to a cluster's objects is mended or explained, and never harms a neighbour."""

import json
import time

import pytest

from tests.support.bundles import token_of
from tests.support.clusters import names, pods, stored, summary, uids, with_container
from tests.support.kube import Kube
from tests.support.kubelet import Kubelet
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace
from tests.support.objects import ray_job
from tests.support.services import cluster_names, example_service
from tests.support.stand_in_ray import pod_exec
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")

OURS, KINDS = "app.kubernetes.io/managed-by=rayops.k8s", ("pods", "services", "secrets", "configmaps")


def everything(kube):
    return [found for kind in KINDS for found in kube.list(kind, OURS)]


def orphans(kube):
    return sorted(names(found for found in everything(kube) if not found["metadata"].get("ownerReferences")))


def disown(kube):
    for kind in KINDS:
        for name in names(kube.list(kind, OURS)):
            kube.patch(kind, name, {"metadata": {"ownerReferences": None}})


def restore(source, target):
    """As a backup tool does it: with new UIDs, and with no owners and no status."""
    for plural in KINDS:
        for found in source.list(plural, OURS):
            metadata = {key: found["metadata"].get(key) for key in ("name", "labels", "annotations")}
            body = {**found, "apiVersion": "v1", "kind": plural[:-1].title().replace("map", "Map")}
            body.get("spec", {}).pop("nodeName", None)
            target.create({**body, "metadata": metadata, "status": None})


def edit_record(kube, old, new, name="demo-raycluster"):
    manifest = kube.get("configmaps", name)["data"]["manifest"]
    assert old in manifest
    kube.patch("configmaps", name, {"data": {"manifest": manifest.replace(old, new)}})


def test_a_namespace_that_is_restored_under_a_new_name_is_taken_back(run, server, kube):
    run("ray_cluster", definition=ray_cluster())
    original = uids(everything(kube))
    with fresh_namespace(server) as name, Kubelet(copy := Kube(server, name)):
        restore(kube, copy)
        head, there = uids(pods(copy, "headgroup")), {"namespace": name, "kubeconfig": server.kubeconfig}
        assert run("ray_cluster_info", **there)["clusters"][0]["metadata"]["namespace"] == name

        result = run("ray_cluster", name="demo", force=True, **there)

        assert f".{name}.svc" in result["access"]["dashboard_url"]
        assert (uids(pods(copy, "headgroup")), orphans(copy)) == (head, ["demo-raycluster"])
        assert token_of(copy) == token_of(kube)
        assert [f"demo-head-svc.{name}.svc" in json.dumps(pod) for pod in pods(copy, "workers")] == [True]
        run("ray_cluster", name="demo", state="absent", **there)
        assert everything(copy) == []
    assert uids(everything(kube)) == original


@pytest.mark.parametrize(
    ("module", "options", "record"),
    [
        ("ray_cluster", {"definition": ray_cluster()}, "demo-raycluster"),
        ("ray_service", {"definition": list(example_service())}, "greeter-rayservice"),
    ],
    ids=["cluster", "service"],
)
def test_a_deploy_takes_back_what_has_lost_its_owner_and_restarts_nothing(run, kube, ray, module, options, record):
    run(module, **options)
    before = uids(everything(kube))
    disown(kube)

    preview = run(module, check=True, **options)
    assert summary(run(module, **options)) == summary(preview)

    assert (uids(everything(kube)), orphans(kube)) == (before, [record])
    assert not run(module, **options)["changed"]


def test_a_job_goes_on_and_is_removed_whole_after_its_objects_have_lost_their_owners(run, kube, ray):
    run("ray_job", definition=ray_job(rayClusterSpec=ray_cluster()["spec"], shutdownAfterJobFinishes=True), wait=False)
    disown(kube)
    ray.job().finish()
    assert run("ray_job", name="job")["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert (names(everything(kube)), cluster_names(kube)) == (["job-rayjob"], set())


def test_a_teardown_with_no_record_names_what_it_leaves_and_a_deploy_takes_that_back(run, kube):
    run("ray_cluster", definition=ray_cluster())
    disown(kube)
    kube.delete("configmaps", "demo-raycluster")
    before = pods(kube)

    (warning,) = run("ray_cluster", name="demo", state="absent")["warnings"]
    assert all(name in warning for name in [*names(before), "Service demo-head-svc", "Secret demo"])

    run("ray_cluster", definition=ray_cluster())
    assert (uids(pods(kube)), orphans(kube)) == (uids(before), ["demo-raycluster"])
    run("ray_cluster", name="demo", state="absent")
    assert everything(kube) == []


@pytest.mark.parametrize("data", [{"manifest": "{"}, {"format": "3"}], ids=["damaged", "newer"])
def test_a_record_that_cannot_be_read_harms_no_neighbour_and_keeps_its_keeper(run, kube, account, data):
    options = {"keeper": True, "wait": False, "kubeconfig": account("admin").kubeconfig}
    run("ray_cluster", definition=ray_cluster("bad"), **options)
    bad = kube.patch("configmaps", "bad-raycluster", {"data": data})

    deployed, listed = run("ray_cluster", definition=ray_cluster(), **options), run("ray_cluster_info")
    removed = run("ray_cluster", name="demo", state="absent", kubeconfig=options["kubeconfig"])

    assert (names(listed["clusters"]), pods(kube)) == (["demo"], [])
    for result in (deployed, listed, removed):
        # No controller starts the keeper here, which a listing says.
        warnings = [warning for warning in result["warnings"] if "has no Ready Pod" not in warning]
        assert ["ConfigMap bad-raycluster" in warning for warning in warnings] == [True]
    owners = kube.get("deployments", "rayops-keeper")["metadata"]["ownerReferences"]
    assert [owner["uid"] for owner in owners] == [bad["metadata"]["uid"]]


def test_a_count_that_was_edited_into_text_is_read_and_mended(run, kube):
    manifest = ray_cluster(groups={"workers": 2})
    run("ray_cluster", definition=manifest)
    before = uids(pods(kube))
    edit_record(kube, '"replicas":2', '"replicas":"2"')

    assert run("ray_cluster_info")["clusters"][0]["status"]["state"] == "ready"
    assert [run("ray_cluster", definition=manifest)["changed"] for _ in range(2)] == [True, False]
    assert (stored(kube, "manifest")["spec"]["workerGroupSpecs"][0]["replicas"], uids(pods(kube))) == (2, before)


def test_an_edit_that_cannot_be_read_is_explained_and_yields_to_a_manifest_or_a_teardown(run, kube, audit):
    run("ray_cluster", definition=ray_cluster())
    before = uids(pods(kube))
    edit_record(kube, '"replicas":1', '"replicas":"one"')
    mark = audit.mark()

    message = run.failing("ray_cluster", name="demo")["msg"]
    assert "workerGroupSpecs[0].replicas: must be a whole number" in message
    assert ("Deploy it from its manifest" in message, audit.writes(since=mark)) == (True, [])
    run("ray_cluster", definition=ray_cluster())
    assert uids(pods(kube)) == before

    edit_record(kube, '"replicas":1', '"replicas":"one"')
    run("ray_cluster", name="demo", state="absent")
    assert everything(kube) == []


@pytest.mark.parametrize("label", ["ray.io/cluster", "ray.io/node-type"])
def test_a_head_that_has_lost_a_label_gets_it_back_and_no_rival(run, kube, label):
    run("ray_cluster", definition=ray_cluster())
    before, (head,) = uids(kube.list("pods")), pods(kube, "headgroup")
    kube.patch("pods", head["metadata"]["name"], {"metadata": {"labels": {label: None}}})

    assert summary(run("ray_cluster", name="demo")) == {("update", "Pod", "headgroup", "taken back"): 1}

    assert uids(kube.list("pods")) == before
    assert pods(kube, "headgroup")[0]["metadata"]["labels"] == head["metadata"]["labels"]


@pytest.mark.parametrize("offset", [-300, 300])
def test_the_control_nodes_clock_does_not_count(run, kube, kubelet, monkeypatch, offset):
    run("ray_cluster", definition=ray_cluster())
    (head,), true_time = names(pods(kube, "headgroup")), time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + offset)
    kubelet.finish_deletions = False
    kube.delete("pods", head)

    run.failing("ray_cluster", name="demo", wait_timeout=1)
    assert names(kube.list("pods", "ray.io/node-type=head")) == [head]

    kubelet.finish_deletions = True
    status = run("ray_cluster", name="demo")["cluster"]["status"]
    written = time.mktime(time.strptime(status["lastUpdateTime"], "%Y-%m-%dT%H:%M:%SZ")) - time.timezone
    assert abs(written - true_time()) < 200


def test_a_deleted_token_secret_gets_the_token_that_the_head_runs_with(run, kube, ray):
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", name="job", cluster="demo", entrypoint="true", wait=False)
    token, before = token_of(kube), uids(pods(kube))
    kube.delete("secrets", "demo")

    result = run("ray_cluster", name="demo", diff=True)

    assert (token_of(kube), uids(pods(kube))) == (token, before)
    assert token not in json.dumps(result)


def test_where_the_head_cannot_be_asked_no_new_token_is_made_without_a_restart(run, kube, audit):
    run("ray_cluster", definition=ray_cluster())
    kube.delete("secrets", "demo")

    before, mark = uids(pods(kube)), audit.mark()
    for check in (True, False):
        assert "allow_head_restart" in run.failing("ray_cluster", name="demo", check=check)["msg"]
    assert [write for write in audit.writes(since=mark) if write.subresource != "exec"] == []

    run("ray_cluster", name="demo", allow_head_restart=True)
    assert token_of(kube)
    assert (len(pods(kube)), uids(pods(kube)) & before) == (2, set())


def test_a_drain_that_cannot_start_leaves_no_mark(run, kube, ray, monkeypatch, tmp_path):
    run("ray_cluster", definition=ray_cluster())
    before = uids(pods(kube))
    (tmp_path / "ray/scripts").mkdir(parents=True)
    (tmp_path / "ray/scripts/scripts.py").write_text("# A Ray from before drain-node.")
    monkeypatch.setattr(pod_exec, "IMAGE", tmp_path)

    assert "cannot import name 'drain_node'" in run.failing("ray_worker_group", cluster="demo", replicas=0)["msg"]

    assert "rayops.k8s/drain" not in pods(kube, "workers")[0]["metadata"]["annotations"]
    run("ray_cluster", definition=ray_cluster())
    assert uids(pods(kube)) == before


def test_when_only_ansible_playbook_is_killed_its_worker_stops_too(run, playbook, kube, kubelet):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 3}))
    before, kubelet.start_pods = uids(pods(kube, "workers")), False
    changed = with_container(ray_cluster(groups={"workers": 3}), image="next")
    running = playbook.start([{"rayops.k8s.ray_cluster": {"definition": changed, "force": True, "wait_timeout": 60}}])
    eventually(lambda: uids(pods(kube, "workers")) - before)

    worker_has_ended = running.kill_alone()
    kubelet.start_pods = True

    eventually(worker_has_ended)
    assert len(uids(pods(kube, "workers")) & before) == 2
