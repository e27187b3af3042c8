"""Restarts, changed Secrets, a new token, evacuations, and the trial of a head's new image."""

import json

import pytest

from tests.support import pod_status
from tests.support.clusters import condition, names, nobody_acts, pods, stored, summary, uids, with_container
from tests.support.kubelet import NODE_NAME
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.services import cluster_names, example_service
from tests.support.waiting import eventually

TWO_GROUPS = ray_cluster(groups={"workers": 2, "other": 1})
READS_A_KEY = [{"name": "PW", "valueFrom": {"secretKeyRef": {"name": "app", "key": "read"}}}]

pytestmark = pytest.mark.usefixtures("ray")


def app_secret(**data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "app"}, "stringData": {"read": "first", **data}}


def as_previewed(run, module, **options):
    preview, result = run(module, check=True, **options), run(module, **options)
    assert summary(preview) == summary(result)
    return result


def replaced(kube, before):
    return sorted(
        pod["metadata"]["labels"]["ray.io/group"] for pod in pods(kube) if pod["metadata"]["uid"] not in before
    )


@pytest.mark.parametrize(
    ("module", "options", "groups"),
    [
        ("ray_worker_group", {"cluster": "demo", "name": "other"}, "other"),
        ("ray_cluster", {"name": "demo"}, "other workers workers"),
        ("ray_cluster", {"name": "demo", "allow_head_restart": True}, "headgroup other workers workers"),
    ],
)
def test_a_restart_replaces_what_it_names_and_the_next_deploy_nothing(run, kube, module, options, groups):
    run("ray_cluster", definition=TWO_GROUPS)
    for _ in range(2):
        before = uids(pods(kube))
        as_previewed(run, module, state="restarted", **options)
        assert replaced(kube, before) == groups.split()
    assert not run("ray_cluster", definition=TWO_GROUPS)["changed"]


def test_a_restart_that_is_killed_halfway_is_finished_and_not_begun_again(run, playbook, kube, ray, editor):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))
    idle, busy = names(pods(kube, "workers"))
    ray.put_work(busy)
    restart = ModuleProcess("ray_cluster", name="demo", state="restarted", kubeconfig=editor.kubeconfig)
    eventually(lambda: (busy, "PREEMPTION", True) in ray.drains and nobody_acts(kube))
    restart.kill()
    (new,) = set(names(pods(kube, "workers"))) - {idle, busy}
    ray.end_work(busy)
    playbook("restart_raycluster", raycluster_name="demo")
    assert (new in names(pods(kube)), busy in names(pods(kube)), len(pods(kube))) == (True, False, 3)


def test_only_a_value_that_is_read_makes_pods_stale_and_the_option_rolls_their_group(run, kube, audit):
    manifest = with_container(TWO_GROUPS, "other", env=READS_A_KEY)
    run("ray_cluster", definition=[app_secret(), manifest])
    before, mark = uids(pods(kube)), audit.mark()
    kube.patch("secrets", "app", {"metadata": {"labels": {"team": "ml"}}, "stringData": {"unread": "x"}})
    quiet = run("ray_cluster", definition=manifest, restart_on_config_change=True)
    assert (quiet["changed"], quiet["warnings"], audit.writes(since=mark)) == (False, [], [])

    kube.patch("secrets", "app", {"stringData": {"read": "second"}})
    assert run("ray_cluster_info")["clusters"][0]["status"]["stalePods"] == 1
    named = run("ray_cluster", definition=manifest)
    assert f"Pod {names(pods(kube, 'other'))[0]} started with an older value of Secret app" in named["warnings"][0]
    assert (named["changed"], condition(stored(kube, "status"), "UpToDate")["reason"]) == (False, "ConfigChanged")

    for definition in (manifest, [app_secret(read="third"), manifest]):
        rolled = as_previewed(run, "ray_cluster", definition=definition, restart_on_config_change=True)
        assert (replaced(kube, before), rolled["warnings"]) == (["other"], [])
        assert condition(rolled["cluster"]["status"], "UpToDate")["status"] == "True"
        assert not run("ray_cluster", definition=definition, restart_on_config_change=True)["changed"]
        before = uids(pods(kube))


def test_a_changed_config_builds_a_new_cluster_for_a_service(run, kube):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    run("ray_service", definition=[code, service])
    old = cluster_names(kube)
    options = {"definition": [{**code, "data": {"greeter.py": "new"}}, service], "restart_on_config_change": True}
    as_previewed(run, "ray_service", **options)
    assert len(cluster_names(kube) - old) == len(cluster_names(kube)) == 1
    assert not run("ray_service", **options)["changed"]


def test_a_new_token_needs_consent_and_replaces_every_pod_even_with_fault_tolerance(run, kube):
    manifest = ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    run("ray_cluster", definition=manifest)
    token, before = kube.get("secrets", "demo")["data"], uids(pods(kube))
    assert "allow_head_restart" in run.failing("ray_cluster", name="demo", rotate_token=True)["msg"]
    assert kube.get("secrets", "demo")["data"] == token

    as_previewed(run, "ray_cluster", name="demo", rotate_token=True, allow_head_restart=True)
    rotated = kube.get("secrets", "demo")["data"]
    assert (rotated != token, replaced(kube, before)) == (True, ["headgroup", "workers"])

    kube.patch("secrets", "demo", {"metadata": {"annotations": {"rayops.k8s/token-rotations": None}}})
    run("ray_cluster", definition=manifest)
    assert kube.get("secrets", "demo")["data"] == rotated


def test_an_evacuation_waits_for_work_and_moves_the_head_only_with_consent(run, playbook, kube, ray):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))
    run("ray_cluster", definition=ray_cluster("second"))
    (head,), (_, busy) = names(pods(kube, "headgroup")), names(pods(kube, "workers"))
    ray.put_work(busy)

    def on_the_node():
        return {pod["metadata"]["name"] for pod in kube.list("pods") if pod["spec"].get("nodeName") == NODE_NAME}

    assert f"{busy} still runs" in run.failing("ray_evacuate", nodes=[NODE_NAME], drain_timeout=1)["msg"]
    assert [name for name in on_the_node() if "worker" in name] == [busy]
    ray.end_work(busy)
    assert f"{head}, stays on node" in " ".join(playbook("evacuate_nodes", raycluster_nodes=NODE_NAME).output.split())
    assert ({name.rpartition("-")[0] for name in on_the_node()}, len(pods(kube))) == ({"demo-head", "second-head"}, 3)
    assert not run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))["changed"]

    moved = as_previewed(run, "ray_evacuate", nodes=[NODE_NAME], cluster="demo", allow_head_restart=True)
    assert (moved["clusters"][0]["head_moved"], len(on_the_node())) == (True, 1)
    run("ray_evacuate", nodes=[])
    run("ray_worker_group", cluster="demo", replicas=3)
    assert len(on_the_node()) == 2


def test_a_head_stays_if_its_new_image_cannot_be_pulled(run, kube, kubelet):
    run("ray_cluster", definition=ray_cluster())
    before, manifest = uids(kube.list("pods")), json.dumps(stored(kube, "manifest"))
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName", "no such image")
    message = run.failing("ray_cluster", definition=ray_cluster(image="ray:nope"), allow_head_restart=True)["msg"]
    assert "no such image" in message
    eventually(lambda: uids(kube.list("pods")) == before)
    assert json.dumps(stored(kube, "manifest")) == manifest
