"""Real drains and evacuations. The head and the load run on the control plane, and Ray's workers on two other nodes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.conftest import namespace  # noqa: F401
from tests.sandbox import kind
from tests.sandbox.errors import SandboxError
from tests.sandbox.image import RAY_VERSION, WITH_DATA, ray_archive
from tests.support.clusters import evict, is_ready, names, pods, with_default_grace
from tests.support.load import Load, versioned_service
from tests.support.long_task import start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.playbooks import PROJECT_ROOT
from tests.support.services import selected_cluster
from tests.support.training import Training
from tests.support.waiting import eventually

pytestmark = [pytest.mark.extended, pytest.mark.timeout(1800)]

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
FIRST, SECOND = NODES = f"{kind.NAME}-worker", f"{kind.NAME}-worker2"


@pytest.fixture(scope="module")
def server():
    try:
        cluster = kind.start(workers=2)
        kind.load(ray_archive(RAY_VERSION + WITH_DATA))
        cluster.kubectl("taint", "nodes", f"--selector={CONTROL_PLANE}", f"{CONTROL_PLANE}-")
        cluster.kubectl("label", "nodes", *NODES, "pool=workers")
        yield cluster
    finally:
        kind.stop()


@pytest.fixture
def editor(account):
    return account("admin")


@pytest.fixture(autouse=True)
def _only_the_first_is_open(kube):
    kube.kubectl("uncordon", FIRST)
    kube.kubectl("cordon", SECOND)


def placed(manifest):
    manifest = with_default_grace(manifest)
    spec = manifest["spec"].get("rayClusterConfig", manifest["spec"])
    spec["headGroupSpec"]["template"]["spec"]["nodeSelector"] = {CONTROL_PLANE: ""}
    spec["workerGroupSpecs"][0]["template"]["spec"]["nodeSelector"] = {"pool": "workers"}
    return manifest


def drain(kube, node):
    kube.kubectl("uncordon", *set(NODES) - {node})
    return kube.kubectl("drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=500s", timeout=520)


def nodes_of_workers(kube, cluster="demo"):
    return [pod["spec"]["nodeName"] for pod in pods(kube, "workers", cluster) if is_ready(pod)]


def test_a_drain_ends_and_loses_no_task(run, server, kube):
    run("ray_cluster", definition=placed(ray_cluster(image=server.image, groups={"workers": 2})))
    busy, outcome = start_long_tasks(kube, count=2, seconds=60)

    draining = ThreadPoolExecutor(1).submit(drain, kube, FIRST)

    eventually(lambda: nodes_of_workers(kube) == [SECOND] * 2, timeout=120)
    assert outcome.result() == [f"finished on {name}" for name in busy]
    assert "drained" in draining.result()


def test_a_drain_of_the_node_with_both_replicas_ends_and_loses_no_request(run, server, kube):
    code, service = versioned_service(server.image, "1", workers=2)
    run("ray_service", definition=[code, placed(service)])
    kube.kubectl("cordon", FIRST)
    load = Load(kube, server.image)

    assert "drained" in drain(kube, FIRST)

    load.await_only("1")
    assert (load.failed(), nodes_of_workers(kube, selected_cluster(kube))) == ([], [SECOND] * 2)


def test_without_a_keeper_a_drain_is_refused(run, server, kube):
    run("ray_cluster", definition=placed(ray_cluster(image=server.image)), keeper=False)
    with pytest.raises(SandboxError, match="declare no controller"):
        drain(kube, FIRST)
    assert nodes_of_workers(kube) == [FIRST]


def test_a_keeper_that_reads_nodes_moves_a_busy_worker_off_a_cordoned_one(run, server, kube):
    kube.kubectl("apply", f"--filename={PROJECT_ROOT}/examples/keeper-reads-nodes.yaml")
    binding = ["--clusterrole=rayops-keeper-nodes", f"--serviceaccount={kube.namespace}:rayops-keeper"]
    kube.kubectl("create", "clusterrolebinding", kube.namespace, *binding)
    run("ray_cluster", definition=placed(ray_cluster(image=server.image)))
    (busy,), outcome = start_long_tasks(kube, seconds=50)

    kube.kubectl("uncordon", SECOND)
    kube.kubectl("cordon", FIRST)

    eventually(lambda: sorted(nodes_of_workers(kube)) == [FIRST, SECOND], timeout=120)
    assert outcome.result() == [f"finished on {busy}"]
    eventually(lambda: busy not in names(kube.list("pods")), timeout=120)


def test_ray_train_outlives_an_eviction_and_an_evacuation(run, server, kube):
    manifest = placed(ray_cluster(image=server.image_for(RAY_VERSION + WITH_DATA)))
    manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["terminationGracePeriodSeconds"] = 35
    run("ray_cluster", definition=manifest)
    training = Training(kube)
    first = training.await_pod()

    assert evict(kube, first)
    second = training.await_pod(other_than=[first])

    kube.kubectl("uncordon", SECOND)
    assert "drain_notice" in run.failing("ray_evacuate", nodes=[FIRST], drain_timeout=1)["msg"]
    run("ray_evacuate", nodes=[FIRST], drain_notice=25, drain_timeout=10)
    training.await_pod(other_than=[first, second])

    error, repeated = training.finish()
    assert (error, repeated <= 1, nodes_of_workers(kube)) == ("None", True, [SECOND]), training.steps()
