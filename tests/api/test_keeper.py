"""The keeper's behaviour. It runs from its ConfigMap with its own Role, as a process beside the API server."""

import re
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support import pod_status
from tests.support.clusters import names, pods, stored, uids, with_container
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import plain_pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")

BASE = ray_cluster(groups={"workers": 3})


@pytest.fixture
def editor(account):
    return account("admin")


@pytest.fixture
def keeper(run, server, kube, kubelet, tmp_path):
    run("ray_cluster", definition=BASE, keeper=True, wait=False)
    with running_keeper(server, kube, tmp_path) as running:
        eventually(lambda: stored(kube, "status").get("state") == "ready")
        yield running


def lose(kube, group="workers", cluster="demo", position=0):
    """Deletes a Pod and returns its replacement."""
    before = pods(kube, group, cluster)
    kube.delete("pods", names(before)[position], grace=0)
    (new,) = eventually(lambda: [p for p in pods(kube, group, cluster) if p["metadata"]["uid"] not in uids(before)])
    return new


def pod_writes(audit, mark, by=""):
    return sorted(w.verb for w in audit.writes(since=mark) if w.resource == "pods" and w.user.endswith(by))


def test_lost_pods_return_once_each_and_an_idle_keeper_writes_nothing(keeper, run, kube, audit):
    mark = audit.mark()
    lose(kube)
    head = lose(kube, "headgroup")
    eventually(
        lambda: stored(kube, "status")["head"].get("podIP") == pods(kube, "headgroup")[0]["status"].get("podIP", 0)
    )
    eventually(lambda: stored(kube, "status").get("state") == "ready" and not kube.list("leases"))
    eventually(lambda: [event["reason"] for event in kube.list("events")].count("CreatedPod") == 2)
    assert pod_writes(audit, mark) == ["create"] * 2
    assert stored(kube, "state")["head"] == head["metadata"]["name"]
    assert keeper.metric("actions_total") == 2
    assert keeper.page("/healthz")

    mark, passes = audit.mark(), keeper.metric("passes_total")
    kube.patch("pods", head["metadata"]["name"], {"metadata": {"labels": {"poke": "1"}}})
    eventually(lambda: keeper.metric("passes_total") > passes)
    assert not run("ray_cluster", definition=BASE, wait=False)["changed"]
    assert audit.writes(since=mark) == []


def test_it_caches_only_ray_pods_and_touches_only_clusters_that_opted_in(keeper, run, kube):
    run("ray_cluster", definition=ray_cluster(name="other"), keeper=False)
    stranger = kube.create(plain_pod("stranger"))
    kube.delete("pods", names(pods(kube, "workers", "other"))[0], grace=0)
    for number, pod in enumerate(
        [stranger, {"metadata": {**pods(kube)[1]["metadata"], "uid": "earlier"}}, pods(kube)[1]]
    ):
        involved = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
        event = {
            "metadata": {"name": f"e{number}"},
            "reason": "Unhealthy",
            "type": "Warning",
            "involvedObject": involved,
        }
        kube.create({"apiVersion": "v1", "kind": "Event", **event})
    eventually(lambda: keeper.metric('unhealthy_events_total{outcome="checked"}') == 1)
    assert keeper.metric('unhealthy_events_total{outcome="dropped"}') == 2
    lose(kube)
    eventually(lambda: keeper.metric("cached_pods") == 5)
    assert pods(kube, "workers", "other") == []


def test_in_an_unfinished_rollout_it_uses_the_last_template_that_became_ready(keeper, run, kube, kubelet):
    def image(pod):
        return pod["spec"]["containers"][0]["image"]

    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName") if image(pod) == "next" else None
    run.failing("ray_cluster", definition=with_container(BASE, image="next"), force=True)
    assert image(lose(kube)) == "rayproject/ray:test"
    (broken,) = [pod for pod in pods(kube, "workers") if image(pod) == "next"]
    kubelet.status_for = None
    kubelet.set_status(broken["metadata"]["name"], pod_status.ready(broken))
    eventually(lambda: "proven" not in stored(kube, "state"))
    assert image(lose(kube)) == "next"


def test_it_does_not_fight_a_rollout_a_head_restart_or_a_suspension(keeper, run, kube, audit):
    mark = audit.mark()
    run("ray_cluster", definition=with_container(BASE, image="next"), force=True, wait=False)
    assert pod_writes(audit, mark) == ["create"] * 3 + ["delete"] * 3
    assert pod_writes(audit, mark, by=":rayops-keeper") == []

    mark = audit.mark()
    run("ray_cluster", definition=with_container(BASE, "headgroup", image="next"), allow_head_restart=True, wait=False)
    assert eventually(lambda: stored(kube, "status").get("state") == "ready")
    assert stored(kube, "status")["outdatedPods"] == 0
    run("ray_cluster", name="demo", state="suspended", wait=False, force=True)
    eventually(lambda: stored(kube, "status").get("state") == "suspended")
    # One of each is the Pod that tries the head's new image.
    assert pod_writes(audit, mark) == ["create"] * 5 + ["delete"] * 9


def test_a_crash_looping_group_is_backed_off_and_holds_up_no_other_cluster(keeper, run, kube, kubelet, audit):
    run("ray_cluster", definition=ray_cluster(name="other"), keeper=True, wait=False)
    kubelet.status_for = lambda pod: pod_status.failed(pod) if pod["metadata"]["name"].startswith("demo") else None
    mark, started = audit.mark(), time.monotonic()
    kube.delete("pods", names(pods(kube, "workers"))[0], grace=0)
    eventually(lambda: pod_writes(audit, mark).count("delete") >= 2)
    assert time.monotonic() - started > 5, "the second repair did not wait"

    kube.patch("configmaps", "demo-raycluster", {"data": {"manifest": "{"}})
    lose(kube, cluster="other")
    assert keeper.metric("clusters") == 1


def test_it_survives_a_token_rotation_and_an_api_server_restart(keeper, server, kube):
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "anchor"}})
    keeper.rotate_token(bound_to="anchor")
    lose(kube)
    keeper.rotate_token()
    kube.delete("secrets", "anchor")
    server.restart_api_server()
    lose(kube)
    assert keeper.metric("lists_total") > 1
    assert len(pods(kube, "workers")) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_it_ends_on_sigterm_whichever_thread_is_running(keeper):
    """The kernel gives a signal to any thread that does not block it, and only the main one can act on it."""
    # After the main thread come the oldest others, which never end.
    threads = list(Path(f"/proc/{keeper.process.pid}/task").iterdir())[1:4]
    masks = [int(re.search(r"SigBlk:\t(\w+)", (path / "status").read_text())[1], 16) for path in threads]
    assert [bool(mask & 1 << (signal.SIGTERM - 1)) for mask in masks] == [True] * 3

    keeper.process.terminate()
    assert keeper.process.wait(timeout=30) == 0
