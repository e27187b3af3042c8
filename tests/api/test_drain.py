"""Scaling down and rolling a cluster whose workers have work, against the stand-in for Ray."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import names, pods, summary, uids, with_container
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually

MANIFEST = ray_cluster(groups={"workers": 2}, authOptions={})


@pytest.fixture(autouse=True)
def workers(run, kube, ray):
    run("ray_cluster", definition=MANIFEST)
    return names(pods(kube, "workers"))


@pytest.fixture
def editor_without(kube, account):
    """The kubeconfig of an account with all of `edit` but one resource."""

    def kubeconfig(resource):
        role = kube.get("clusterroles", "edit")
        for rule in role["rules"]:
            rule["resources"] = [one for one in rule["resources"] if one != resource]
        kind = {"apiVersion": role["apiVersion"], "kind": "ClusterRole", "metadata": {"name": kube.namespace}}
        kube.create({**kind, "rules": [rule for rule in role["rules"] if rule["resources"]]})
        return account(kube.namespace).kubeconfig

    yield kubeconfig
    kube.delete("clusterroles", kube.namespace)


def test_the_idle_worker_goes_first_and_a_named_busy_one_finishes_its_task(run, kube, ray, workers):
    # Of two idle workers, this is the one that would go.
    idle, busy = workers
    ray.put_work(busy)

    predicted = run("ray_worker_group", cluster="demo", replicas=1, check=True)
    assert run("ray_worker_group", cluster="demo", replicas=1)["actions"] == predicted["actions"]
    assert (names(pods(kube, "workers")), ray.drains) == ([busy], [(idle, "IDLE_TERMINATION", True)])

    with ThreadPoolExecutor() as pool:
        scale = pool.submit(run, "ray_worker_group", cluster="demo", workers_to_delete=[busy])
        eventually(lambda: scale.done() or (busy, "PREEMPTION", True) in ray.drains)
        asked = len(ray.requests)
        eventually(lambda: scale.done() or [request.path for request in ray.requests[asked:]].count("/nodes") > 1)
        assert names(pods(kube, "workers")) == [busy]
        ray.end_work(busy)
    assert summary(scale.result()).keys() >= {(verb, "Pod", "workers", "named") for verb in ("drain", "delete")}
    assert pods(kube, "workers") == []


def test_a_drain_that_times_out_kills_nothing_until_forced(run, kube, ray, workers):
    busy, other = workers
    ray.put_work(busy, name="long_task")
    request = {"cluster": "demo", "workers_to_delete": [busy], "drain_timeout": 2}

    assert f"worker {busy} still runs task long_task" in run.failing("ray_worker_group", **request)["msg"]
    assert names(pods(kube, "workers")) == workers

    run("ray_worker_group", force=True, **request)
    assert names(pods(kube, "workers")) == [other]


def test_a_worker_that_holds_an_actor_or_a_placement_group_is_named_and_left_usable(run, kube, ray, workers):
    before = uids(pods(kube))
    ray.put_work(workers[0], "actor", "holder")
    ray.put_work(workers[1], "placement_group", "train")

    message = run.failing("ray_worker_group", cluster="demo", replicas=0, drain_timeout=1)["msg"]

    assert f"worker {workers[0]} is left as it is: it holds actor Holder (holder)" in message
    assert "it holds placement group train" in message
    assert (ray.drains, uids(pods(kube))) == ([], before)


def test_a_drain_that_may_not_be_started_can_be_withdrawn(run, kube, editor_without):
    before, request = uids(pods(kube)), {"cluster": "demo", "kubeconfig": editor_without("pods/exec")}
    assert "pods/exec" in run.failing("ray_worker_group", replicas=1, **request)["msg"]
    run("ray_worker_group", replicas=2, **request)
    assert uids(pods(kube)) == before


def test_a_rollout_drains_side_by_side_and_asks_by_exec_without_the_proxy(run, kube, audit, editor_without):
    head, old, mark = uids(pods(kube, "headgroup")), uids(pods(kube, "workers")), audit.mark()
    edited = with_container(MANIFEST, env=[{"name": "EDITION", "value": "2"}])

    result = run("ray_cluster", definition=edited, max_unavailable=2, kubeconfig=editor_without("pods/proxy"))

    assert summary(result)["drain", "Pod", "workers", "outdated"] == 2
    assert (uids(pods(kube, "headgroup")), old & uids(pods(kube))) == (head, set())
    requests = audit.requests(since=mark)
    assert {request.code for request in requests if request.subresource == "proxy"} == {403}
    assert sum("drain_node" in request.uri for request in requests) == 1
    assert result["cluster"]["status"]["outdatedPods"] == 0
