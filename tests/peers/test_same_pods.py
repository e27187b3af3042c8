"""Holds the Pods of the project's samples to those that the real operator makes of them."""

import json
import re
import shlex
from pathlib import Path

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._engine.changes import changes
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from tests.support.clusters import pods
from tests.support.kube import Kube
from tests.support.kuberay import kuberay_crds, operator
from tests.support.namespaces import fresh_namespace
from tests.support.samples import OWN_SAMPLES, clusters_in
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
SAMPLES = [*clusters_in(OWN_SAMPLES), *clusters_in(ROOT / "examples")]
GATES = "GCSFaultToleranceEmbeddedStorage=true,RayClusterNetworkPolicy=true,RayClusterHistoryServer=true"
SIDECAR = r"containers\.(autoscaler|ray-history-collector)"
# The paths that may differ, each with the words in docs/kuberay.md that say so.
ALLOWED = {
    r"labels\.app\.kubernetes\.io/(created|managed)-by": "replaces `created-by`",
    r"(labels|annotations)\.rayops\.k8s/.*": "Keys under `rayops.k8s/` hold the bookkeeping",
    r"annotations\.ray\.io/(kuberay-version|upgrade-strategy-recreate-hash)": "in place of the operator's two",
    r".*\.env\.RAY_USAGE_STATS_EXTRA_TAGS": "`RAY_USAGE_STATS_EXTRA_TAGS` is not set",
    r".*\.env\.RAY_AUTH_TOKEN": "A token is still made and handed out",
    r".*\.env\.REDIS_PASSWORD": "is copied to `REDIS_PASSWORD` only if it is plain text",
    r".*\.env\.RAY_DASHBOARD_AGGREGATOR_\w+_EVENT_TYPES": "its default set of event types",
    r".*\.readinessProbe\.(failureThreshold|initialDelaySeconds|periodSeconds)": "Readiness is asked every second",
    r".*\.readinessProbe\.timeoutSeconds": "with a timeout that covers all of its checks",
    r".*Probe\.exec\.command\[2\]": "They need no `wget`",
    r"initContainers\.wait-gcs-ready\.(args|command).*": "Polls faster, says why it waits",
    r"initContainers\.wait-gcs-ready\.resources.*": "It has the Ray container's CPU and memory",
    r"initContainers\.wait-gcs-ready\.volumeMounts\..*": "only the mounts that hold Ray's certificates or token",
    rf"{SIDECAR}\.securityContext": "They inherit the Ray container's `securityContext`",
    rf"({SIDECAR}\.volumeMounts|volumes)\.(ray-)?logs": "its log volume",
    r"annotations\.(karpenter\.sh|cluster-autoscaler\.kubernetes\.io)/.*": "keep node autoscalers away",
    r".*terminationGracePeriodSeconds|.*\.(lifecycle.*|env\.RAY_GRACEFUL_SHUTDOWN_\w+)": "A worker drains itself",
    r".*\.env\.RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": "The head keeps uploaded code for 20 days",
    r"containers\.autoscaler\.command\[1\]": "The autoscaler starts in the same kind of shell as Ray",
}


@pytest.fixture(scope="module", autouse=True)
def crds(server):
    """And the classes that the samples name."""
    kube = Kube(server, "default")
    kube.create(
        {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "x"}
    )
    kube.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "batch"}})
    with kuberay_crds(server):
        yield


def test_each_allowed_difference_is_documented():
    page = " ".join((ROOT / "docs/kuberay.md").read_text().split())
    assert [words for words in ALLOWED.values() if words not in page] == []


@pytest.mark.parametrize(("path", "name"), SAMPLES, ids=[f"{path.stem}-{name[:12]}" for path, name in SAMPLES])
def test_the_pods_differ_only_as_documented(server, kube, run, path, name):
    document = as_the_operator_takes_it(load_manifest(path.read_bytes(), "RayCluster", name).document)
    with fresh_namespace(server) as other, operator(server, other, GATES):
        prepared(Kube(server, other)).create(document)
        theirs = comparable_pods(Kube(server, other), document)
    prepared(kube)
    run("ray_cluster", definition=document, kubeconfig=server.kubeconfig, wait=False, record="custom_resource")
    ours = comparable_pods(kube, document)

    assert ours.keys() == theirs.keys()
    found = [change for key in ours for change in changes(theirs[key], ours[key])]
    assert [change for change in found if not any(re.fullmatch(allowed, change.path) for allowed in ALLOWED)] == []


def as_the_operator_takes_it(document):
    """It needs cert-manager for TLS, and a mode and a version for tokens. Every group gets a Pod."""
    spec = {"rayVersion": "2.61.0", "workerGroupSpecs": [], **document["spec"]}
    if "authOptions" in spec:
        spec["authOptions"] = {"mode": "token", **spec["authOptions"]}
    spec.pop("tlsOptions", None)
    groups = [
        {**group, "groupName": group["groupName"].lower().replace("_", "-"), "replicas": 1}
        for group in spec["workerGroupSpecs"]
    ]
    metadata = {**document["metadata"], "name": "demo", "namespace": None}
    return {**document, "metadata": metadata, "spec": {**spec, "workerGroupSpecs": groups}}


def prepared(kube):
    kube.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "made-beforehand"}})
    return kube


def comparable_pods(kube, document):
    """By group and host, without what is drawn at random, and with lists of named things as mappings."""
    count = 1 + sum(group.get("numOfHosts", 1) for group in document["spec"]["workerGroupSpecs"])
    eventually(lambda: len(pods(kube)) == count, timeout=20)
    uid, found = kube.get("rayclusters", "demo")["metadata"]["uid"], {}
    for pod in pods(kube):
        labels, annotations = pod["metadata"]["labels"], {"of": "", **pod["metadata"].get("annotations", {})}
        text = json.dumps({"labels": labels, "annotations": annotations, **pod["spec"]})
        for drawn in (kube.namespace, "$(RAY_CLUSTER_NAMESPACE)"):
            text = text.replace(drawn, "NAMESPACE")
        for drawn in filter(None, (uid, labels.get("ray.io/worker-group-replica-name"))):
            text = text.replace(drawn, "DRAWN")
        text = re.sub(r"kube-api-access-\w+", "kube-api-access", text).replace("$(RAY_CLUSTER_NAME)", "demo")
        found[labels["ray.io/group"], labels.get("ray.io/replica-host-index")] = comparable(json.loads(text))
    return found


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        is_named = value and all(isinstance(item, dict) and "name" in item for item in value)
        return {item["name"]: comparable(item) for item in value} if is_named else list(map(comparable, value))
    started = isinstance(value, str) and re.search(r"ray (start|kuberay-autoscaler) .*", value)
    # Ray's own words, whatever the shell is told before them, and but for the autoscaler's address of GCS.
    return " ".join(shlex.split(started[0].partition(" --gcs-address")[0])) if started else value
