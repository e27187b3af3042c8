"""The checker of the random sequences passes a good history, and catches a planted breach of each rule."""

import json
from types import SimpleNamespace

import pytest

from tests.support.fault_proxy import Call
from tests.support.invariants import (
    check_history,
    check_serve_service,
    check_submissions,
    early_deletion,
    early_traffic,
)
from tests.support.manifests import ray_cluster


def record(generation=1, observed=1, state=(), **spec):
    data = {
        "manifest": ray_cluster(**spec),
        "generation": generation,
        "status": {"observedGeneration": observed},
        "state": dict(state),
    }
    metadata = {"name": "demo-raycluster"}
    data = {key: json.dumps(value) for key, value in data.items()}
    return {"type": "MODIFIED", "object": {"kind": "ConfigMap", "metadata": metadata, "data": data}}


def pod(name, change="ADDED", uid=None, ready="True"):
    labels = {"ray.io/cluster": "demo", "ray.io/group": "headgroup" if name.startswith("head") else "workers"}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    metadata = {"name": name, "uid": uid or name, "labels": labels}
    return {
        "type": change,
        "object": {"kind": "Pod", "metadata": metadata, "spec": {"containers": [{}]}, "status": status},
    }


def service(cluster="demo", change="ADDED"):
    spec = {"selector": {"ray.io/cluster": cluster}}
    return {"type": change, "object": {"kind": "Service", "metadata": {"name": "serve"}, "spec": spec}}


CLUSTER = [record(), pod("head-1"), pod("worker-1")]
SERVING = [pod("worker-1"), service()]
EMPTIED = [record(groups={"workers": 0}), pod("worker-1", "DELETED"), record()]


def check_cluster(events):
    check_history(events, surge=0, lost=(), late={"head-late"})


def test_good_histories_pass():
    check_cluster([*CLUSTER, *EMPTIED, pod("worker-2")])
    check_serve_service([*SERVING, pod("worker-2"), pod("worker-1", "DELETED")], "serve")
    assert early_traffic(moving("new"), "serve", {"new"}.__contains__) == []
    assert early_deletion(DELETION, {"a-worker-1"}, {}) == []


@pytest.mark.parametrize(
    ("planted", "words"),
    [
        ([record(generation=1, observed=2)], "observed before it is stored"),
        ([pod("worker-1", "DELETED")], "deleted outside the plan"),
        ([pod("head-1", "DELETED")], "deleted outside the plan"),
        ([*EMPTIED, pod("worker-1", uid="again")], "used twice"),
        ([record(groups={"workers": 2}, suspend=True), pod("worker-2")], "during a suspension"),
        ([pod("worker-2")], "beyond count plus surge"),
        ([pod("head-late")], "two heads"),
    ],
)
def test_a_fault_in_a_clusters_history_is_caught(planted, words):
    with pytest.raises(AssertionError, match=words):
        check_cluster([*CLUSTER, *planted])


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([*SERVING, service(change="DELETED")], "was deleted"),
        ([*SERVING, service("other", "MODIFIED")], "selects no Pod"),
        ([*SERVING, pod("worker-1", "MODIFIED", ready="False")], "selects no Pod"),
        ([*SERVING, pod("worker-1", "DELETED")], "selects no Pod"),
        ([pod("worker-1")], "never made"),
    ],
)
def test_a_fault_in_a_services_history_is_caught(events, words):
    with pytest.raises(AssertionError, match=words):
        check_serve_service(events, "serve")


def job(code, status="SUCCEEDED"):
    return SimpleNamespace(files={"train.py": code}, id=code, status=status, cluster="host")


@pytest.mark.parametrize(
    ("jobs", "words"), [([job("1"), job("1")], "submitted twice"), ([job("1", "RUNNING"), job("2")], "still runs")]
)
def test_a_fault_among_the_submissions_is_caught(jobs, words):
    with pytest.raises(AssertionError, match=words):
        check_submissions(jobs, "host", set())


def moving(cluster):
    return Call("PATCH", "/services/serve", json.dumps(service(cluster)["object"]).encode(), {})


DELETION = Call("DELETE", "/pods/a-worker-1", b"", {})


def test_a_request_that_comes_too_early_is_caught():
    assert early_traffic(moving("new"), "serve", {"old"}.__contains__) == ["traffic moved to new before it served"]
    for drained, work in ((set(), {}), ({"a-worker-1"}, {"a-worker-1": ["task"]})):
        assert early_deletion(DELETION, drained, work) == ["a-worker-1 was deleted before Ray had let it go"]
