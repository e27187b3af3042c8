"""Reading a deployed cluster, and editing its manifest, in tests."""

import contextlib
import copy
import json

from tests.sandbox.api import ApiError
from tests.support.waiting import eventually


def pods(kube, group=None, cluster="demo"):
    """The Pods that are not terminating, oldest replica first. The head's group is "headgroup"."""
    selector = f"ray.io/cluster={cluster},ray.io/node-type" + (f",ray.io/group={group}" if group else "")
    living = [pod for pod in kube.list("pods", selector) if "deletionTimestamp" not in pod["metadata"]]
    return sorted(living, key=lambda pod: (index_of(pod), pod["metadata"]["name"]))


def shorten_leases(kube, holders=None):
    """Spares the next run the 15 s that a killed run's Leases take to expire. `holders` leaves the others' alone."""
    for lease in kube.list("leases"):
        if holders is None or lease["spec"]["holderIdentity"] in holders:
            version = {"resourceVersion": lease["metadata"]["resourceVersion"]}
            # Another driver may have taken it since.
            with contextlib.suppress(ApiError):
                kube.patch(
                    "leases", lease["metadata"]["name"], {"metadata": version, "spec": {"leaseDurationSeconds": 1}}
                )


def nobody_acts(kube):
    """A task that waits keeps its Lease, and says so."""
    return all("rayops.k8s/waiting" in lease["metadata"].get("annotations", {}) for lease in kube.list("leases"))


def index_of(pod):
    return int(pod["metadata"]["labels"].get("ray.io/worker-group-replica-index", -1))


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def uids(objects):
    return {obj["metadata"]["uid"] for obj in objects}


def is_ready(pod):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", ()))


def await_deletions(kube):
    eventually(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in kube.list("pods")))


def stored(kube, key, cluster="demo"):
    """One entry of the ConfigMap record."""
    return json.loads(kube.get("configmaps", f"{cluster}-raycluster")["data"][key])


def condition(status, name):
    return next((item for item in status["conditions"] if item["type"] == name), None)


def summary(result):
    """A run's actions without their names."""
    return {(a["verb"], a["kind"], a["group"], a["reason"]): a["count"] for a in result["actions"]}


def group_of(manifest, name="workers"):
    if name == "headgroup":
        return manifest["spec"]["headGroupSpec"]
    return next(group for group in manifest["spec"]["workerGroupSpecs"] if group["groupName"] == name)


def container_of(manifest, group="workers"):
    return group_of(manifest, group)["template"]["spec"]["containers"][0]


def with_container(manifest, group="workers", **fields):
    """A copy in which the group's Ray container has these fields."""
    manifest = copy.deepcopy(manifest)
    container_of(manifest, group).update(fields)
    return manifest


def with_group(manifest, group="workers", **fields):
    manifest = copy.deepcopy(manifest)
    group_of(manifest, group).update(fields)
    return manifest


def with_default_grace(manifest):
    """The tests' two seconds leave a worker no time to drain itself."""
    manifest = copy.deepcopy(manifest)
    cluster = manifest["spec"].get("rayClusterConfig") or manifest["spec"].get("rayClusterSpec") or manifest["spec"]
    for group in cluster["workerGroupSpecs"]:
        group["template"]["spec"].pop("terminationGracePeriodSeconds", None)
    return manifest


def evict(kube, pod, *, dry_run=False):
    """As `kubectl drain` does. Whether the budgets allow it."""
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    try:
        kube.request("POST", f"{kube.path('pods')}/{pod}/eviction{'?dryRun=All' * dry_run}", body)
    except ApiError as error:
        if error.status != 429:
            raise
        return False
    return True
