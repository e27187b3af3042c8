"""What the collection relies on in Ray. tests/e2e holds real Ray to it, and tests/api the stand-in."""

import io
import json
import zipfile
from functools import partial

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.model import Drain
from ansible_collections.rayops.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.rayops.k8s.plugins.module_utils._kube.credentials import connect
from ansible_collections.rayops.k8s.plugins.module_utils._kube.transport import Transport
from ansible_collections.rayops.k8s.plugins.module_utils._ray.dashboard import Dashboard
from ansible_collections.rayops.k8s.plugins.module_utils._ray.drain import drain_nodes
from ansible_collections.rayops.k8s.plugins.module_utils._ray.jobs import Jobs, SubmissionRefused
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import read_pod
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve import ServeRefused, put_config, read_serve
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_state import ServeState, config_id
from ansible_collections.rayops.k8s.plugins.module_utils._ray.state import ask_ray
from ansible_collections.rayops.k8s.plugins.module_utils._ray.usage import read_usage
from tests.support.clusters import pods
from tests.support.manifests import ray_cluster
from tests.support.services import example_service
from tests.support.waiting import eventually

SUCCEEDS = """cat greeting.txt && echo 'single $WHO' && echo "double $WHO" | tr a-z A-Z\ncd /usr/share && pwd"""
FAILS, GOES_ON = "echo the cause; exit 7", "sleep 600"


def check_contract(run, kube, kubeconfig, image, user):
    """`user` does in Ray what the collection only looks at. The first four are given the name of the one worker.

    start_task, end_task  A task `long_task`, which must come to its own end.
    hold, release         An actor `holder` of the class Holder, and a placement group `train`.
    lacking_module        The context in which Serve is to import the module `missing`.
    """
    code, service = example_service(image)
    kube.create(code)
    run("ray_cluster", definition={**ray_cluster(), "spec": service["spec"]["rayClusterConfig"]})
    client = Client(Transport(connect({"kubeconfig": kubeconfig})), kube.namespace)
    head, worker = map(read_pod, pods(kube))
    dashboard = Dashboard(client, head, 8265)

    _check_token(client, head)
    _check_jobs(dashboard, partial(read_usage, client, head, 8265))
    node = eventually(lambda: (nodes := ask_ray(dashboard).nodes) and nodes.by_pod.get(worker.name))
    assert ask_ray(dashboard).nodes.by_pod.keys() == {head.name, worker.name}
    assert (ask_ray(dashboard).nodes.addresses[node], _nodes_at(dashboard, worker.ip)) == (worker.ip, [node])
    _check_serve(dashboard, service["spec"]["serveConfigV2"], worker, node, user)
    _check_drain(client, dashboard, worker, node, user)


def _check_drain(client, dashboard, worker, node, user):
    head = dashboard.head

    def drain(*, may_preempt):
        return drain_nodes(client, head, 6379, [Drain(worker, "surplus", node, may_preempt)])[node]

    user.hold(worker.name)
    held = ("actor Holder (holder)", "placement group train")
    eventually(lambda: ask_ray(dashboard).work.on(node).holders == held)
    user.release(worker.name)
    eventually(lambda: not any(ask_ray(dashboard).work.on(node)))

    user.start_task(worker.name)
    assert eventually(lambda: ask_ray(dashboard).work.on(node).tasks) == ("task long_task",)
    eventually(lambda: read_usage(client, head, 8265)["cpus"] == {"used": 1, "total": 1})
    assert "no longer idle" in drain(may_preempt=False)
    assert drain(may_preempt=True) == ""
    assert (worker.name in ask_ray(dashboard).nodes.by_pod, _nodes_at(dashboard, worker.ip)) == (True, [node])
    user.end_task(worker.name)
    eventually(lambda: ask_ray(dashboard).nodes.by_pod.keys() == {head.name})
    assert _nodes_at(dashboard, worker.ip) == []


def _nodes_at(dashboard, address):
    return ask_ray(dashboard, lambda _list_all, nodes_at: nodes_at(address)).nodes


def _check_token(client, head):
    path = f"/api/v1/namespaces/{client.namespace}/pods/{head.name}:8265/proxy/api/jobs/"
    for headers, status in (({}, 401), ({"X-Ray-Authorization": "Bearer wrong"}, 403)):
        assert client.transport.send("GET", path, headers=headers)[0].status == status


def _check_jobs(dashboard, usage):
    jobs, package = Jobs(dashboard), io.BytesIO()
    with zipfile.ZipFile(package, "w") as zipped:
        zipped.writestr("greeting.txt", "hello\n")

    def outcome(job_id):
        report = eventually(lambda: (report := jobs.get(job_id))["end_time"] and report)
        assert report["start_time"] <= report["end_time"]
        return report["status"], report["driver_exit_code"], report["metadata"]

    assert (jobs.get("good"), jobs.logs("good")) == (None, None)
    assert dashboard.request("GET", "/api/packages/gcs/_ray_pkg_0.zip").status == 404
    jobs.upload("_ray_pkg_0.zip", package.getvalue())
    runtime_env = {"working_dir": "gcs://_ray_pkg_0.zip", "env_vars": {"WHO": "ray"}}
    assert dashboard.request("GET", "/api/packages/gcs/_ray_pkg_0.zip").status == 200
    good = {"entrypoint": SUCCEEDS, "submission_id": "good", "runtime_env": runtime_env, "metadata": {"a": "b"}}
    for body in (good, {"entrypoint": FAILS, "submission_id": "bad"}, {"entrypoint": GOES_ON, "submission_id": "a b"}):
        jobs.submit(body)

    again = dashboard.request("POST", "/api/jobs/", json.dumps(good).encode())
    assert (again.status, "already exists" in again.text) == (500, True)
    for wrong in ({"unknown": 1}, {"metadata": {"a": 1}}):
        with pytest.raises(SubmissionRefused):
            jobs.submit({"entrypoint": "true", **wrong})

    assert outcome("good") == ("SUCCEEDED", 0, {"a": "b"})
    assert {"hello", "single $WHO", "DOUBLE RAY", "/usr/share"} <= set(jobs.logs("good").splitlines())
    assert outcome("bad") == ("FAILED", 7, None)
    assert "failed with exit code 7, last available logs" in jobs.get("bad")["message"]
    assert "the cause" in jobs.logs("bad").splitlines()

    eventually(lambda: jobs.get("a b")["status"] == "RUNNING")
    assert dashboard.request("DELETE", "/api/jobs/a%20b").status == 500
    assert (usage()["running_jobs"], usage()["idle_seconds"]) == (1, None)
    jobs.stop("a b")
    assert outcome("a b") == ("STOPPED", None, None)
    idle = eventually(lambda: (now := usage())["idle_seconds"] is not None and now)
    assert (idle["running_jobs"], idle["cpus"], idle["gpus"]) == (0, {"used": 0, "total": 1}, {"used": 0, "total": 0})
    assert dashboard.request("DELETE", "/api/jobs/good").status == 200
    assert jobs.get("good") is None


def _check_serve(dashboard, config, worker, node, user):
    def once(status):
        return eventually(lambda: (serve := read_serve(dashboard, str)).with_status(status) and serve, timeout=120)

    assert read_serve(dashboard, str) in (ServeState(), ServeState(config_id=""))
    with pytest.raises(ServeRefused):
        put_config(dashboard, {"applications": [{"name": "no import path"}]}, str)

    with user.lacking_module():
        put_config(dashboard, {"applications": [{"name": "greeter", "import_path": "missing:app"}]}, str)
        assert "No module named 'missing'" in once("DEPLOY_FAILED").applications["greeter"]["message"]

    put_config(dashboard, config, str)
    serve = once("RUNNING")
    assert (serve.config_id, serve.import_paths) == (config_id(config), {"greeter": "greeter:app"})
    assert list(serve.applications["greeter"]["serveDeploymentStatuses"].values()) == [{"status": "HEALTHY"}]
    assert [(replica.instance, replica.ip) for replica in serve.replicas] == [(worker.name, worker.ip)]
    eventually(lambda: all(map(read_serve(dashboard, str).has_healthy_proxy, (dashboard.head, worker))))
    work = ask_ray(dashboard).work.on(node)
    assert (len(work.serve_replicas), work.holders) == (1, ())

    put_config(dashboard, {"applications": []}, str)
    eventually(lambda: not read_serve(dashboard, str).applications)
