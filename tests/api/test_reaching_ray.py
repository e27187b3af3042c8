"""Firewalls between the API server and the Pods, and gateways in front of the API server."""

import random

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.rayops.k8s.plugins.module_utils._kube.credentials import connect
from ansible_collections.rayops.k8s.plugins.module_utils._kube.transport import Transport
from ansible_collections.rayops.k8s.plugins.module_utils._ray.dashboard import Dashboard
from ansible_collections.rayops.k8s.plugins.module_utils._ray.drain import drain_nodes
from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import Drain
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import read_pod
from ansible_collections.rayops.k8s.plugins.module_utils._ray.state import ask_ray
from tests.support.clusters import names, pods
from tests.support.fault_proxy import gateway_limits
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import edited, example_service, selected_cluster
from tests.support.waiting import eventually

OWN = {"rayClusterSpec": ray_cluster()["spec"]}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/data.txt").write_text(random.Random(0).randbytes(2_000_000).hex())
    return tmp_path / "code"


def without_exec(call):
    return "forbidden" if "/exec?" in call.path else None


@pytest.mark.parametrize("auth", ["token", "disabled"])
def test_without_the_pod_proxy_a_job_goes_by_exec_and_stays_out_of_the_audit_log(run, ray, audit, folder, auth):
    ray.dropped, ray.on_submit = {"proxy"}, lambda job: job.finish("done\n")
    manifest = ray_job("python train.py", rayClusterSpec=ray_cluster(authOptions={"mode": auth})["spec"])

    assert run("ray_job", definition=manifest, working_dir=str(folder))["logs"] == "done\n"

    assert [job.files for job in ray.submissions] == [{"data.txt": (folder / "data.txt").read_text()}]
    assert ray.dropped_connections == ["proxy"]
    (only_url,) = {request.uri for request in audit.requests() if request.subresource == "exec"}
    assert not [word for word in ("train.py", "_ray_pkg_", ray.job().id) if word in only_url.partition("?")[2]]


@pytest.mark.extended
def test_a_run_that_meets_two_heads_waits_for_the_dead_proxy_once(run, kube, ray):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    kube.create(code)
    run("ray_service", definition=service)
    old, ray.dropped = selected_cluster(kube), {"proxy"}

    run("ray_service", definition=edited(service, {"rayClusterConfig.headGroupSpec.rayStartParams.num-cpus": "2"}))

    assert [sent.cluster for sent in ray.serve_configs] == [old, selected_cluster(kube)]
    assert ray.dropped_connections == ["proxy"]


def test_a_slow_proxy_is_used_by_an_account_that_may_not_exec(run, ray, proxy, through):
    proxy.stall_seconds = 3
    proxy.choose = lambda call: "stall" if call.path.endswith("authentication_mode") else without_exec(call)
    ray.on_submit = lambda job: job.finish()
    run("ray_job", definition=ray_job(**OWN), **through)
    assert (proxy.injected["stall"], proxy.injected["forbidden"], len(ray.submissions)) == (1, 1, 1)


def test_one_failure_of_a_working_proxy_sends_one_request_by_exec(run, ray, proxy, through):
    proxy.choose = lambda call: "503" if call.method == "POST" and "/proxy/" in call.path else None
    ray.on_submit = lambda job: job.finish()
    run("ray_job", definition=ray_job(**OWN), **through)
    by_exec = [request.method for request in ray.requests if request.route == "exec" and "/jobs" in request.path]
    assert (by_exec, ray.requests[-1].route, len(ray.submissions)) == (["POST"], "proxy", 1)


def test_only_what_a_gateway_finds_too_large_goes_by_exec(run, ray, proxy, through, folder):
    proxy.choose, ray.on_submit = gateway_limits, lambda job: job.finish()
    run("ray_job", definition=ray_job(**OWN), working_dir=str(folder), **through)
    assert ray.job().files == {"data.txt": (folder / "data.txt").read_text()}
    assert {
        request.method for request in ray.requests if request.route == "exec" and "version" not in request.path
    } == {"PUT"}


def test_an_upload_that_can_take_neither_way_fails_at_once(run, ray, proxy, through, folder):
    proxy.choose = lambda call: gateway_limits(call) or without_exec(call)
    message = run.failing("ray_job", definition=ray_job(**OWN), working_dir=str(folder), **through)["msg"]
    assert "refuses a request of 2.3 MB to Ray (HTTP 413)" in message
    assert "pods/exec" in message
    assert (proxy.injected["413"], ray.submissions) == (1, [])


def test_a_drain_outlasts_a_busy_server_and_lost_connections(run, kube, ray, proxy, through):
    run("ray_cluster", definition=ray_cluster())
    (worker,), faults = names(pods(kube, "workers")), ["429", "503", "dropped before", "dropped after"]
    proxy.choose = lambda call: faults.pop(0) if faults and "/exec?" in call.path else None
    run("ray_worker_group", cluster="demo", replicas=0, **through)
    assert (faults, ray.drains, pods(kube, "workers")) == ([], [(worker, "IDLE_TERMINATION", True)], [])


def test_a_drain_of_hundreds_of_nodes_passes_a_gateway(run, kube, ray, proxy, through):
    run("ray_cluster", definition=ray_cluster())
    head, worker = map(read_pod, pods(kube))
    client, proxy.choose = Client(Transport(connect(through)), kube.namespace), gateway_limits
    gone = [f"{number:056x}" for number in range(210)]
    node = ask_ray(Dashboard(client, head, 8265)).nodes.by_pod[worker.name]

    refusals = drain_nodes(
        Dashboard(client, head, 8265), 6379, [Drain(worker, "surplus", one, False) for one in (*gone, node)]
    )

    assert refusals == {**dict.fromkeys(gone, "The node is not alive"), node: ""}
    assert (ray.drains, proxy.injected["414"]) == ([(worker.name, "IDLE_TERMINATION", True)], 0)


@pytest.mark.parametrize(("dropped", "used"), [("proxy", "direct"), ("direct", "proxy")])
def test_the_keeper_asks_the_head_itself_or_else_the_proxy(run, server, kube, ray, account, tmp_path, dropped, used):
    manifest = ray_job(shutdownAfterJobFinishes=True, **OWN)
    run("ray_job", definition=manifest, wait=False, keeper=True, kubeconfig=account("admin").kubeconfig)
    ray.dropped, before = {dropped}, len(ray.requests)
    ray.job().finish("the last line\n")

    with running_keeper(server, kube, tmp_path):
        eventually(lambda: not kube.list("pods"))

    assert {request.route for request in ray.requests[before:]} == {used}
    assert ray.dropped_connections == ["direct"] * (dropped == "direct")
    assert run("ray_job", name="job")["logs"] == "the last line\n"
