"""Above a few dozen Pods, a pass that acts asks only for what has changed."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.rayops.k8s.plugins.module_utils._kube.credentials import connect
from ansible_collections.rayops.k8s.plugins.module_utils._kube.transport import Transport
from ansible_collections.rayops.k8s.plugins.module_utils._ray import node_memory, pod_cache
from tests.support import pod_status
from tests.support.clusters import names, pods, summary, with_container
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually

WORKERS = 54
MANIFEST = ray_cluster(groups={"workers": WORKERS, "few": 3})
ROLLED = {"definition": with_container(MANIFEST, "few", image="ray:next")}


def listings(audit, mark):
    return sum((request.verb, request.resource) == ("list", "pods") for request in audit.requests(mark))


@pytest.mark.extended
def test_batches_list_neither_pods_nor_nodes(run, kube, ray, audit, monkeypatch):
    # On a busy machine, either time could pass and rightly lead to a list.
    monkeypatch.setattr(pod_cache, "_MARKER_SECONDS", 60)
    monkeypatch.setattr(node_memory, "_SECONDS", 900)
    run("ray_cluster", definition=MANIFEST)
    mark, old = audit.mark(), names(pods(kube, "few"))
    run("ray_cluster", **ROLLED)
    assert sorted(drain.pod for drain in ray.drains) == sorted(old)
    of_nodes = [request for request in ray.requests if (request.path, request.status) == ("/nodes", 200)]
    assert (listings(audit, mark), len(of_nodes)) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [None, pytest.param("forbidden", marks=pytest.mark.extended)],
    ids=["by a marker", "by a list where that is refused"],
)
def test_a_pass_sees_what_happened_just_before_its_lease(run, kube, kubelet, ray, proxy, through, fault):
    run("ray_cluster", definition=MANIFEST)
    victim, leases, marks, writes = pods(kube, "workers")[0], [], [False], []

    def choose(call):
        if call.method == "GET" or "dryRun" in call.path:
            return None
        if "/leases" in call.path:
            acts = call.method != "DELETE" and b"rayops.k8s/waiting" not in call.body
            if acts and not marks[-1]:
                leases.append(call)
                if len(leases) == 2:
                    kubelet.set_status(victim["metadata"]["name"], pod_status.failed(victim))
            marks.append(acts)
        writes.append((len(leases), call.method, call.path.rpartition("/")[2]))
        return fault if b"rayops.k8s/seen" in call.body else None

    proxy.choose = choose
    result = run("ray_cluster", **ROLLED, **through)
    assert (2, "DELETE", victim["metadata"]["name"]) in writes
    assert summary(result)["delete", "Pod", "workers", "dead"] == 1


def test_a_marker_is_no_reason_to_look_again(run, kube, kubelet, editor):
    run("ray_cluster", definition=ray_cluster())
    client, heard = Client(Transport(connect({"kubeconfig": editor.kubeconfig})), kube.namespace), []
    cache = pod_cache.PodCache(client, "demo", lambda: heard.append(None))
    cache.refresh()
    cache.watch()
    head, worker = (pods(kube, group)[0] for group in ("headgroup", "workers"))
    kube.patch("pods", head["metadata"]["name"], {"metadata": {"annotations": {pod_cache.MARKER: "new"}}})
    kubelet.set_status(worker["metadata"]["name"], pod_status.failed(worker))
    eventually(lambda: cache.catch_up() or (cache.pods[worker["metadata"]["uid"]].dead and heard))
    cache.close()
    assert len(heard) == 1
