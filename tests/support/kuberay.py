"""KubeRay's real operator, as a local process beside any of the tests' API servers."""

import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.sandbox import peers
from tests.sandbox.processes import ProcessGroup
from tests.support.clusters import condition
from tests.support.waiting import eventually

FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"


@contextmanager
def kuberay_crds(server):
    """They are removed again, since the full sandbox outlives a test file."""
    folder = str(peers.kuberay().config / "crd/bases")
    server.kubectl("create", "--filename", folder)
    try:
        server.kubectl("wait", "--for=condition=Established", "--filename", folder)
        yield
    finally:
        for plural in ("rayclusters", "rayjobs", "rayservices"):
            for found in server.api.request("GET", f"/apis/ray.io/v1/{plural}")["items"]:
                path = "/apis/ray.io/v1/namespaces/{namespace}/{0}/{name}".format(plural, **found["metadata"])
                server.api.request("PATCH", path, {"metadata": {"finalizers": None}})
        server.kubectl("delete", "--filename", folder)


@contextmanager
def operator(server, namespace, feature_gates=""):
    """Returns once it reconciles. It reaches Ray through the API server, and listens nowhere."""
    argv = [str(peers.kuberay().program), f"--kubeconfig={server.kubeconfig}", f"--watch-namespace={namespace}"]
    argv += ["--use-kubernetes-proxy", "--enable-leader-election=false"]
    argv += ["--metrics-addr=0", "--health-probe-bind-address=0", f"--feature-gates={feature_gates}"]
    with tempfile.TemporaryDirectory() as folder, closing(ProcessGroup(Path(folder))) as processes:
        processes.start(argv)
        log = Path(folder, "logs/ray-operator.log")
        processes.wait_until(lambda: log.read_text().count("Starting workers") >= 3, "KubeRay's operator")
        yield log


def grant_rayclusters(kube, account):
    """The built-in roles have no right to KubeRay's kinds."""
    rule = {"apiGroups": ["ray.io"], "resources": ["rayclusters", "rayclusters/status"], "verbs": ["*"]}
    rbac, metadata = "rbac.authorization.k8s.io", {"name": f"ray-{account.user.rpartition(':')[2]}"}
    kube.create({"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": [rule]})
    binding = {"roleRef": {"kind": "Role", **metadata}, "subjects": [{"kind": "User", "name": account.user}]}
    kube.create({"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding})
    right = {"namespace": kube.namespace, "verb": "get", "group": "ray.io", "resource": "rayclusters"}
    review = {"spec": {"user": account.user, "resourceAttributes": right}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(lambda: kube.request("POST", path, review)["status"]["allowed"], interval=0.02)
    return account


def provision(kube, manifest, timeout=60):
    """Has the operator make the cluster, and returns its RayCluster once all Pods are Ready."""
    name = kube.create(manifest)["metadata"]["name"]

    def provisioned():
        raycluster = kube.get("rayclusters", name)
        found = condition({"conditions": [], **raycluster.get("status", {})}, "RayClusterProvisioned")
        return found and found["status"] == "True" and raycluster

    return eventually(provisioned, timeout=timeout, interval=0.1)


def owners(objects):
    return {owner["kind"] for obj in objects for owner in obj["metadata"].get("ownerReferences", [{"kind": None}])}
