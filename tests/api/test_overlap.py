"""Runs that overlap, and runs that are killed."""

import pytest

from tests.support.clusters import is_ready, nobody_acts, pods, stored, uids, with_container
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")


def deploy(manifest, **options):
    return [{"rayops.k8s.ray_cluster": {"definition": manifest, **options}}]


def test_four_deploys_at_once_make_exactly_the_pods_asked_for(playbook, kube, audit):
    mark = audit.mark()
    for running in [playbook.start(deploy(ray_cluster(groups={"workers": 30}))) for _ in range(4)]:
        running.wait()
    writes = [write.verb for write in audit.writes(since=mark) if write.resource == "pods"]
    assert writes == ["create"] * 31
    assert len(pods(kube)) == 31
    assert stored(kube, "generation") == 1


@pytest.mark.extended
def test_a_run_killed_while_it_creates_is_finished_by_the_next(playbook, run, kube, kubelet):
    kubelet.start_pods = False
    manifest = ray_cluster(groups={"workers": 400})
    running = playbook.start(deploy(manifest))
    eventually(lambda: len(kube.list_metadata("pods")) > 5, interval=0.01)
    running.kill()
    assert kube.get("leases", "demo-raycluster")
    survivors = uids(kube.list_metadata("pods"))
    assert len(survivors) < 401

    run("ray_cluster", definition=manifest, wait=False)

    assert (len(pods(kube, "headgroup")), len(pods(kube, "workers"))) == (1, 400)
    assert survivors < uids(pods(kube))
    assert kube.list("leases") == []


def test_a_run_killed_in_a_rollout_is_finished_by_the_next(playbook, run, kube, kubelet, audit):
    manifest = ray_cluster(groups={"workers": 3})
    run("ray_cluster", definition=manifest)
    old, mark = uids(pods(kube, "workers")), audit.mark()
    kubelet.start_pods = False
    running = playbook.start(deploy(with_container(manifest, image="next"), force=True))
    eventually(lambda: uids(pods(kube, "workers")) - old and nobody_acts(kube))
    running.kill()
    kubelet.start_pods = True

    run("ray_cluster", name="demo", force=True)

    assert [is_ready(pod) and pod["metadata"]["uid"] not in old for pod in pods(kube, "workers")] == [True] * 3
    assert sorted(w.verb for w in audit.writes(since=mark) if w.resource == "pods") == ["create"] * 3 + ["delete"] * 3


def test_a_waiting_run_shows_progress_and_gives_way_to_a_newer_spec(playbook, run, kube, kubelet):
    kubelet.start_pods = False
    running = playbook.start(deploy(ray_cluster()), check_rc=False)
    eventually(lambda: "workers 0/1 Ready" in running.output)
    run("ray_worker_group", cluster="demo", replicas=2, wait=False)
    assert "superseded" in running.wait().output
    assert (len(pods(kube, "workers")), stored(kube, "generation")) == (2, 2)


def test_async_is_one_call(playbook, kube):
    playbook([{**deploy(ray_cluster())[0], "async": 60, "poll": 1}])
    assert [is_ready(pod) for pod in pods(kube)] == [True, True]
