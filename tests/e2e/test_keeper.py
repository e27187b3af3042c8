"""The keeper as a Pod, with Ray's own autoscaler."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.test_raycluster_record import CRDS, NAME, another_crd
from tests.sandbox.image import OLDER_RAY, OLDEST_AUTOSCALER, RAY_VERSION
from tests.support.clusters import condition, is_ready, names, pods, stored, uids, with_container, with_group
from tests.support.long_task import finish_task, start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.ray import exec_in_head, pod_that_runs_a_task, run_driver
from tests.support.waiting import eventually

HOLDER = "@ray.remote(num_cpus=0)\nclass Holder: pass\n"
# Its own cluster, that cluster's image, and another cluster read and scaled.
TRIALS = """
import os, requests
folder = "/var/run/secrets/kubernetes.io/serviceaccount/"
url = "https://{KUBERNETES_SERVICE_HOST}/apis/ray.io/v1/namespaces/{RAY_CLUSTER_NAMESPACE}/".format(**os.environ)
given = {"headers": {"Authorization": "Bearer " + open(folder + "token").read()}, "verify": folder + "ca.crt"}
for name, field in [("demo", ""), ("demo", "template/spec/containers/0/image"), ("other", ""), ("other", "replicas")]:
    patch = field and [{"op": "replace", "path": "/spec/workerGroupSpecs/0/" + field, "value": 1}]
    print(requests.request("PATCH" if field else "GET", url + "rayclusters/" + name, json=patch, **given).status_code)
"""


@pytest.fixture
def editor(account):
    return account("admin")


@pytest.fixture
def crd(run, server, kube, request):
    """ "ours", "another" or "none". It is removed again, or other tests' clusters would be recorded as RayClusters."""
    if request.param == "ours":
        run("ray_crd", kubeconfig=server.kubeconfig)
    elif request.param == "another":
        kube.create(another_crd())
        eventually(lambda: "rayclusters" in kube.kubectl("api-resources", "--api-group=ray.io"))
    yield request.param
    run("ray_cluster", name="demo", state="absent")
    kube.delete(CRDS, NAME)
    eventually(lambda: not kube.get(CRDS, NAME))
    run("ray_crd", kubeconfig=server.kubeconfig, state="absent")


def autoscaled(server, version, ray=RAY_VERSION):
    options = {
        "version": version,
        "idleTimeoutSeconds": 8,
        "resources": {"requests": {"cpu": "50m"}},
        "env": [{"name": "AUTOSCALER_UPDATE_INTERVAL_S", "value": "2"}],
    }
    manifest = ray_cluster(
        image=server.image_for(ray),
        groups={"workers": 0},
        rayVersion=ray,
        enableInTreeAutoscaling=True,
        autoscalerOptions=options,
    )
    return with_group(manifest, minReplicas=0, maxReplicas=2)


def record(kube):
    if not kube.get("configmaps", "demo-raycluster"):
        return kube.get("rayclusters", "demo")
    manifest, generation, status = (stored(kube, key) for key in ("manifest", "generation", "status"))
    return {**manifest, "metadata": {"generation": generation}, "status": status}


def pod_deletions(audit, mark):
    return [write.name for write in audit.writes(since=mark) if (write.verb, write.resource) == ("delete", "pods")]


@pytest.mark.parametrize(
    ("ray", "version", "crd"),
    [
        pytest.param(RAY_VERSION, "v2", "none", marks=pytest.mark.slow),
        *(
            pytest.param(*case, marks=pytest.mark.extended)
            for case in [
                (RAY_VERSION, "v1", "none"),
                (RAY_VERSION, "v2", "another"),
                (RAY_VERSION, "v1", "ours"),
                (RAY_VERSION, "v2", "ours"),
                (OLDER_RAY, "v2", "none"),
                (OLDEST_AUTOSCALER, "v1", "none"),
            ]
        ),
    ],
    indirect=["crd"],
)
def test_the_autoscaler_scales_up_and_takes_exactly_the_idle_worker(run, server, kube, audit, ray, version, crd):
    manifest = autoscaled(server, version, ray)
    run("ray_cluster", definition=manifest)
    mark = audit.mark()

    (first, second), outcomes = start_long_tasks(kube, count=2)
    eventually(lambda: record(kube)["status"]["readyWorkerReplicas"] == 2)
    if crd == "ours":
        assert kube.kubectl("get", "rayclusters", "--no-headers").split()[1:4] == ["2", "2", "2"]
    assert not run("ray_cluster", definition=manifest)["changed"]
    assert record(kube)["spec"]["workerGroupSpecs"][0]["replicas"] == 2

    finish_task(kube, first)
    eventually(lambda: names(pods(kube, "workers")) == [second], timeout=120)
    assert pod_deletions(audit, mark) == [first]

    finish_task(kube, second)
    assert outcomes.result() == [f"finished on {first}", f"finished on {second}"]
    eventually(lambda: not pods(kube, "workers"), timeout=120)
    assert pod_deletions(audit, mark) == [first, second]
    eventually(lambda: (now := record(kube))["status"]["observedGeneration"] == now["metadata"]["generation"] > 3)


@pytest.mark.extended
def test_with_no_crd_it_outlasts_the_keeper_and_its_credential_does_nothing_else(run, server, kube):
    run("ray_cluster", definition=autoscaled(server, "v1"))
    run("ray_cluster", definition={**autoscaled(server, "v1"), "metadata": {"name": "other"}}, state="suspended")
    (head,) = names(pods(kube, "headgroup"))
    assert kube.exec(head, "python", "-c", TRIALS, container="autoscaler").split() == ["200", "403", "403", "403"]

    with ThreadPoolExecutor(1) as pool:
        started = pool.submit(start_long_tasks, kube, count=2)
        eventually(lambda: record(kube)["spec"]["workerGroupSpecs"][0]["replicas"], timeout=120, interval=0.05)
        kube.delete("pods", names(kube.list("pods", "app.kubernetes.io/name=rayops-keeper"))[0], grace=0)
        busy, outcomes = started.result()
    for name in busy:
        finish_task(kube, name)
    assert outcomes.result() == [f"finished on {name}" for name in busy]
    eventually(lambda: not pods(kube, "workers"), timeout=120)


@pytest.mark.extended
def test_an_idle_cluster_is_suspended_once_its_actor_has_gone_and_a_job_resumes_it(run, server, kube):
    run("ray_cluster", definition=ray_cluster(image=server.image, groups={}, rayVersion=server.ray_version))
    run_driver(kube, HOLDER + 'Holder.options(name="holder", namespace="ml", lifetime="detached").remote(); result = 1')
    run("ray_cluster", name="demo", suspend_when_idle=5)
    kube.exec(names(pods(kube))[0], "sleep", "15")
    assert not stored(kube, "manifest")["spec"].get("suspend")

    run_driver(kube, 'ray.kill(ray.get_actor("holder", namespace="ml")); result = 1')
    eventually(lambda: not pods(kube))
    assert "woken" in run("ray_job", name="job", cluster="demo", entrypoint="echo woken")["logs"]


@pytest.mark.extended
@pytest.mark.parametrize("crd", ["none", "ours"], indirect=True)
def test_a_full_group_of_busy_workers_rolls_without_losing_a_task(run, server, kube, audit, crd):
    manifest = autoscaled(server, "v2")
    manifest["spec"]["autoscalerOptions"]["idleTimeoutSeconds"] = 600
    run("ray_cluster", definition=manifest)
    busy, outcomes = start_long_tasks(kube, count=2)
    mark, finished = audit.mark(), []

    def next_draining():
        marks = {pod["metadata"]["name"]: pod["metadata"]["annotations"].get("rayops.k8s/drain") for pod in pods(kube)}
        return next(
            (name for name, at in marks.items() if at and json.loads(at)["accepted"] and name not in finished), None
        )

    def finish_each_once_it_drains():
        for _ in busy:
            finished.append(eventually(next_draining, timeout=180))
            # Long enough for the autoscaler and the keeper to cut the drain short, if they would.
            kube.exec(finished[-1], "sleep", "6")
            finish_task(kube, finished[-1])

    with ThreadPoolExecutor(1) as pool:
        finisher = pool.submit(finish_each_once_it_drains)
        edited = with_container(manifest, env=[{"name": "EDITION", "value": "2"}])
        result = run("ray_cluster", definition=edited, max_surge=1, max_unavailable=0)
        finisher.result()

    assert outcomes.result() == [f"finished on {name}" for name in busy]
    assert result["cluster"]["status"]["outdatedPods"] == 0
    assert sorted(pod_deletions(audit, mark)) == busy
    assert sum((w.verb, w.resource) == ("create", "pods") for w in audit.writes(since=mark)) <= 2


@pytest.mark.extended
def test_between_runs_a_lost_worker_a_dead_node_and_a_lost_head_are_replaced(run, server, kube):
    run("ray_cluster", definition=ray_cluster(image=server.image, rayVersion=server.ray_version), keeper=True)

    def replacement(old):
        def ready_and_new():
            return next((pod for pod in pods(kube, "workers") if is_ready(pod) and uids([pod]) != uids([old])), None)

        return eventually(ready_and_new, timeout=150, interval=0.5)

    def stored_ready():
        status = json.loads(kube.get("configmaps", "demo-raycluster")["data"]["status"])
        return condition(status, "Ready")["status"] == "True" and status["head"]["podName"]

    (worker,) = pods(kube, "workers")
    kube.delete("pods", worker["metadata"]["name"])
    worker = replacement(worker)

    node = run_driver(
        kube, 'result = [n["NodeID"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")][-1]'
    )
    exec_in_head(
        kube,
        "ray",
        "drain-node",
        "--node-id",
        node,
        "--reason",
        "DRAIN_NODE_REASON_PREEMPTION",
        "--reason-message",
        "x",
    )
    replacement(worker)
    assert any("ray node dead" in event.get("message", "") for event in kube.list("events"))

    (head,) = names(pods(kube, "headgroup"))
    kube.delete("pods", head)
    eventually(lambda: stored_ready() not in (False, head), timeout=180, interval=0.5)
    assert pod_that_runs_a_task(kube) in names(pods(kube, "workers"))
