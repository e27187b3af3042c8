"""A queue label where Kueue does not run. tests/peers has the real Kueue."""

import pytest

from tests.api.test_features import third_party_kinds
from tests.support.clusters import condition, pods, uids
from tests.support.manifests import ray_cluster
from tests.support.webhook import mutating_webhook

QUEUE, MANAGED = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/managed"
LABELLED = {**ray_cluster(), "metadata": {"name": "demo", "labels": {QUEUE: "team"}}}
#: What Kueue's webhook does to a Pod. Here nothing ever undoes it.
GATING = [
    {"op": "add", "path": "/metadata/labels/kueue.x-k8s.io~1managed", "value": "true"},
    {"op": "add", "path": "/metadata/finalizers", "value": [MANAGED]},
    {"op": "add", "path": "/spec/schedulingGates", "value": [{"name": "kueue.x-k8s.io/admission"}]},
]

pytestmark = pytest.mark.usefixtures("kubelet")


def test_without_kueue_the_label_only_warns(run, kube):
    result = run("ray_cluster", definition=LABELLED)
    (warning,) = result["warnings"]
    assert warning.startswith(f"metadata.labels.{QUEUE}: is not used")
    assert "outside the queue's quota" in warning
    assert condition(result["cluster"]["status"], "Queued") is None
    assert [QUEUE in pod["metadata"]["labels"] for pod in pods(kube)] == [False, False]


def test_gated_pods_are_reported_as_queued_and_torn_down_with_edit(run, kube, audit, tmp_path):
    with third_party_kinds(kube, "kueue.x-k8s.io", "Workload", version="v1beta2"):
        kinds = {f"group{number}": 1 for number in range(8)}
        crowded = {**ray_cluster(groups=kinds), "metadata": LABELLED["metadata"]}
        for number, group in enumerate(crowded["spec"]["workerGroupSpecs"]):
            group["template"]["spec"]["nodeSelector"] = {"pool": str(number)}
        with mutating_webhook(kube, tmp_path, lambda _pod: GATING):
            assert "9 kinds of Pod" in run.failing("ray_cluster", definition=crowded)["msg"]
            assert audit.writes() == []
            assert run("ray_cluster", definition=LABELLED, wait=False)["warnings"] == []
        (name,) = {pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] for pod in pods(kube)}
        totals = [pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] for pod in pods(kube)]
        assert totals == ["2", "2"]
        about = {"kind": "Workload", "name": name, "namespace": kube.namespace}
        event = {"metadata": {"name": name}, "involvedObject": about, "reason": "Pending", "message": "no GPU left"}
        kube.create({"apiVersion": "v1", "kind": "Event", **event})
        failure = run.failing("ray_cluster", name="demo", wait_timeout=0, queue_timeout=0)["msg"]
        assert (
            "still queued after queue_timeout (0 s). Kueue has yet to admit 2 Pods from queue team: no GPU" in failure
        )
        assert "is in Kueue's queue" in run.failing("ray_cluster", name="demo", state="released")["msg"]
        run("ray_cluster", name="demo", state="absent", wait=False)
        assert kube.list("pods") == []


def test_a_label_that_kueue_would_not_act_on_restarts_nothing(run, kube):
    run("ray_cluster", definition=ray_cluster())
    before = uids(pods(kube))
    with third_party_kinds(kube, "kueue.x-k8s.io", "Workload", version="v1beta2"):
        (warning,) = run("ray_cluster", definition=LABELLED, allow_head_restart=True)["warnings"]
    assert ("Kueue does not manage Pods" in warning, uids(pods(kube))) == (True, before)
