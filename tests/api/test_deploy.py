"""Deploying, repeating, previewing and tearing down, as a ServiceAccount with the `edit` role."""

import base64
import copy
import random

import pytest

from tests.support.clusters import container_of, names, pods, stored, summary, uids, with_container, with_group
from tests.support.manifests import ray_cluster
from tests.support.objects import config_map, plain_pod
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")

KINDS = ("pods", "services", "secrets", "configmaps", "leases")
PORTS = [
    {"name": "gcs-server", "containerPort": 6379},
    {"name": "dashboard", "containerPort": 8265},
    {"name": "client", "containerPort": 10001},
    {"name": "serve", "containerPort": 8000},
]


def everything(kube):
    listed = ((kind, obj["metadata"]) for kind in KINDS for obj in kube.list(kind))
    return {(kind, m["name"]): m["resourceVersion"] for kind, m in listed if m["name"] != "kube-root-ca.crt"}


def test_the_record_is_made_first_and_owns_everything(run, kube, audit):
    mark = audit.mark()
    result = run("ray_cluster", definition=ray_cluster(groups={"a": 2, "b": 1}))

    first = audit.writes(since=mark)[0]
    assert (first.verb, first.resource, first.name) == ("create", "configmaps", "demo-raycluster")
    record = kube.get("configmaps", "demo-raycluster")
    made = [obj for kind in ("pods", "services", "secrets") for obj in kube.list(kind)]
    assert len(made) == 6
    for obj in made:
        (owner,) = obj["metadata"]["ownerReferences"]
        assert owner["uid"] == record["metadata"]["uid"]
        assert "blockOwnerDeletion" not in owner
    assert kube.list("leases") == []
    assert result["cluster"]["status"]["state"] == "ready"
    assert stored(kube, "state")["head"] == names(pods(kube, "headgroup"))[0]
    token = base64.b64decode(kube.list("secrets")[0]["data"]["auth_token"]).decode()
    assert len(base64.b64decode(token)) == 32
    assert token not in str(result)


def test_a_second_deploy_writes_nothing_and_lists_pods_once_by_label(run, audit):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 3}))
    mark = audit.mark()
    result = run("ray_cluster", definition=ray_cluster(groups={"workers": 3}))

    assert (result["changed"], result["actions"]) == (False, [])
    requests = audit.requests(since=mark)
    assert {request.verb for request in requests} == {"get", "list"}
    (listing,) = [request for request in requests if request.resource == "pods" and not request.subresource]
    assert "labelSelector=ray.io%2Fcluster%3Ddemo" in listing.uri
    assert "limit=" in listing.uri


def test_waiting_uses_a_watch(run, kubelet, audit):
    kubelet.start_pods = False
    mark = audit.mark()
    run.failing("ray_cluster", definition=ray_cluster(), wait_timeout=8)
    verbs = [request.verb for request in audit.requests(since=mark) if request.resource == "pods"]
    assert (verbs.count("list"), verbs.count("watch")) == (2, 1)


def test_more_pods_than_a_page(run, kube, kubelet):
    kubelet.start_pods = False
    run("ray_cluster", definition=ray_cluster(groups={"workers": 520}), wait=False)
    again = run("ray_cluster", name="demo", wait=False)
    assert not again["changed"]
    assert len(kube.list_metadata("pods")) == 521


def test_shuffled_ports_are_no_change(run, kube, audit):
    run("ray_cluster", definition=with_container(ray_cluster(), "headgroup", ports=PORTS))
    before, mark = everything(kube), audit.mark()
    for seed in range(3):
        shuffled = random.Random(seed).sample(PORTS, len(PORTS))
        assert not run("ray_cluster", definition=with_container(ray_cluster(), "headgroup", ports=shuffled))["changed"]
    assert audit.writes(since=mark) == []
    assert everything(kube) == before


def test_check_mode_stores_nothing_and_predicts_each_step_of_a_lifecycle(run, kube, audit):
    first = ray_cluster(groups={"a": 3, "b": 1})
    steps = [
        {"definition": first},
        {"definition": with_group(first, "a", replicas=5)},
        {"definition": with_container(first, "a", image="rayproject/ray:next")},
        {"definition": ray_cluster(groups={"a": 2, "c": 2}, headServiceAnnotations={"team": "ml"})},
        {"definition": with_container(first, "headgroup", image="rayproject/ray:next"), "allow_head_restart": True},
        {"name": "demo", "state": "suspended"},
        {"name": "demo", "state": "present"},
        {"name": "demo", "state": "absent"},
    ]
    for step in steps:
        eventually(lambda: len(kube.list("pods")) == len(pods(kube)))
        before, mark = everything(kube), audit.mark()
        predicted = run("ray_cluster", check=True, diff=True, force=True, **step)
        assert audit.writes(since=mark) == []
        assert everything(kube) == before
        real = run("ray_cluster", diff=True, force=True, **step)
        assert real["changed"]
        assert summary(predicted) == summary(real)
        assert predicted["diff"] == real["diff"]


@pytest.mark.parametrize(
    "stranger",
    [
        plain_pod("theirs", {"ray.io/cluster": "demo", "ray.io/node-type": "worker", "ray.io/group": "workers"}),
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "demo-head-svc"},
            "spec": {"ports": [{"port": 1}]},
        },
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "demo"}},
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "demo-raycluster"}},
        config_map("demo-raycluster"),
    ],
    ids=lambda stranger: stranger["kind"],
)
def test_a_clash_is_refused_before_the_first_write(run, kube, audit, stranger):
    kube.create(stranger)
    mark = audit.mark()
    message = run.failing("ray_cluster", definition=ray_cluster())["msg"]
    assert f"{stranger['kind']} {stranger['metadata']['name']}" in message
    assert audit.writes(since=mark) == []


def test_teardown_leaves_nothing_of_the_cluster_and_touches_nothing_else(run, kube, audit):
    run("ray_cluster", definition=ray_cluster(name="other"))
    kube.create(plain_pod("bystander"))
    run("ray_cluster", definition=[ray_cluster(groups={"workers": 2}), config_map("scripts", a="1")])
    kube.create(plain_pod("lookalike", {"ray.io/cluster": "demo", "ray.io/node-type": "worker"}))
    eventually(lambda: all(pod["status"]["phase"] == "Running" for pod in kube.list("pods")))
    theirs = {key: version for key, version in everything(kube).items() if not key[1].startswith("demo")}

    mark = audit.mark()
    result = run("ray_cluster", name="demo", state="absent")

    assert everything(kube) == theirs
    assert "ConfigMap scripts" in result["notes"][0]
    last = audit.writes(since=mark)[-1]
    assert (last.verb, last.name) == ("delete", "demo-raycluster")
    assert not run("ray_cluster", name="demo", state="absent")["changed"]


def test_an_unfinished_teardown_blocks_a_deploy_and_is_finished_by_the_next(run, kube, kubelet):
    run("ray_cluster", definition=ray_cluster())
    kubelet.finish_deletions = False
    assert "still terminating" in run.failing("ray_cluster", name="demo", state="absent", wait_timeout=1)["msg"]
    assert "being torn down" in run.failing("ray_cluster", definition=ray_cluster())["msg"]
    kubelet.finish_deletions = True
    run("ray_cluster", name="demo", state="absent")
    assert everything(kube) == {}


def test_other_documents_are_applied_only_when_they_differ(run, kube, audit):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"a": "b"}}
    run("ray_cluster", definition=[config_map("scripts", a="1", b="2"), secret, ray_cluster()])
    assert "ownerReferences" not in kube.get("configmaps", "scripts")["metadata"]
    mark = audit.mark()
    run("ray_cluster", definition=[config_map("scripts", a="1", b="2"), secret, ray_cluster()])
    assert audit.writes(since=mark) == []

    result = run("ray_cluster", definition=[config_map("scripts", a="3"), secret, ray_cluster()])
    assert summary(result) == {("update", "ConfigMap", "", "changed"): 1}
    assert kube.get("configmaps", "scripts")["data"] == {"a": "3"}


def test_a_lost_head_returns_under_a_new_name(run, kube):
    run("ray_cluster", definition=ray_cluster())
    (old,), workers = names(pods(kube, "headgroup")), uids(pods(kube, "workers"))
    kube.delete("pods", old, grace=0)
    run("ray_cluster", name="demo")
    assert names(pods(kube, "headgroup")) not in ([], [old])
    assert uids(pods(kube, "workers")) == workers


def test_a_manifest_without_replicas_keeps_the_live_count(run, kube):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 3}))
    manifest = ray_cluster()
    del manifest["spec"]["workerGroupSpecs"][0]["replicas"]
    assert not run("ray_cluster", definition=manifest)["changed"]
    assert not run("ray_cluster", definition=ray_cluster(), replicas_from="live")["changed"]
    assert len(pods(kube, "workers")) == 3


def test_a_restricted_manifest_is_admitted_with_its_injected_containers(run, kube, namespace):
    enforce = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    kube.request("PATCH", f"/api/v1/namespaces/{namespace}", enforce)
    assert "violates PodSecurity" in run.failing("ray_cluster", definition=ray_cluster())["msg"]
    manifest = copy.deepcopy(ray_cluster())
    for group in ("headgroup", "workers"):
        container_of(manifest, group)["securityContext"] = {
            "runAsNonRoot": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }
    run("ray_cluster", definition=manifest)
    assert [c["name"] for c in pods(kube, "workers")[0]["spec"]["initContainers"]] == ["wait-gcs-ready"]


@pytest.mark.parametrize(
    ("data", "words"), [({"format": "3"}, "from a newer release"), ({"manifest": "{"}, "it is damaged")]
)
def test_a_record_that_cannot_be_read_is_left_alone(run, kube, audit, data, words):
    run("ray_cluster", definition=ray_cluster())
    kube.patch("configmaps", "demo-raycluster", {"data": data})
    mark = audit.mark()
    assert words in run.failing("ray_cluster", definition=ray_cluster())["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"name": "nothing"}, "There is no RayCluster nothing"),
        ({"name": "../x"}, "is not valid"),
        ({"definition": ray_cluster(), "wait_timeout": -1}, "wait_timeout is -1"),
        ({"definition": ray_cluster(), "max_surge": "many"}, "max_surge is many"),
        ({"definition": ray_cluster(), "max_unavailable": 0}, "both 0"),
        ({"src": "/no/such/file.yaml"}, "Cannot read src"),
    ],
)
def test_bad_options_are_explained(run, arguments, words):
    assert words in run.failing("ray_cluster", **arguments)["msg"]
