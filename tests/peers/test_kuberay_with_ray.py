"""The real operator and real Ray, in the full sandbox."""

import pytest

from tests.e2e.conftest import namespace, server  # noqa: F401
from tests.support.clusters import is_ready, names, pods, uids
from tests.support.kuberay import grant_rayclusters, kuberay_crds, operator, owners, provision
from tests.support.long_task import finish_task, start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.ray import restarts, run_driver
from tests.support.redis import start_redis
from tests.support.waiting import eventually

ALIVE = "result = sum(node['Alive'] for node in ray.nodes())"


@pytest.fixture
def editor(account, kube):
    return grant_rayclusters(kube, account("edit"))


@pytest.fixture
def kuberay(server, namespace):  # noqa: F811
    with kuberay_crds(server), operator(server, namespace):
        yield


def test_a_busy_cluster_is_taken_over_scaled_and_handed_back(run, server, kube, kuberay):  # noqa: F811
    # The operator does not quote the password, so it gets one without a space.
    redis = start_redis(server, kube, "s3cret")
    manifest = ray_cluster(
        image=server.image,
        groups={"workers": 2},
        rayVersion=server.ray_version,
        authOptions={"mode": "token"},
        gcsFaultToleranceOptions={"redisAddress": "redis:6379", "redisPassword": {"value": "s3cret"}},
    )
    provision(kube, manifest, timeout=300)
    assert "42" in run("ray_job", name="hello", cluster="demo", entrypoint="echo $((6 * 7))")["logs"]
    (busy,), outcomes = start_long_tasks(kube)
    staying = uids([*pods(kube, "headgroup"), kube.get("pods", busy)])
    keys = set(redis("keys", "*"))

    run("ray_cluster", definition=manifest, adopt=True)
    assert (kube.list("rayclusters"), owners(pods(kube))) == ([], {"ConfigMap"})
    run("ray_worker_group", cluster="demo", replicas=1)
    assert uids(pods(kube)) == staying
    run("ray_worker_group", cluster="demo", replicas=2)
    ours = uids(pods(kube))

    run("ray_cluster", name="demo", state="released")
    assert (uids(pods(kube)), owners(pods(kube))) == (ours, {"RayCluster"})
    kube.patch("rayclusters", "demo", [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 3}])
    eventually(lambda: sum(map(is_ready, pods(kube))) == 4, timeout=180)
    assert run_driver(kube, ALIVE) == 4

    finish_task(kube, busy)
    assert outcomes.result(60) == [f"finished on {busy}"]
    assert (staying < uids(pods(kube)), sum(map(restarts, pods(kube)))) == (True, 0)
    assert (len(keys) > 1, keys - set(redis("keys", "*")), names(kube.list("jobs"))) == (True, set(), [])
