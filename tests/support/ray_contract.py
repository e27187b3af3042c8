"""What the collection relies on in Ray. tests/e2e holds real Ray to it, and tests/api the stand-in."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.rayops.k8s.plugins.module_utils._kube.credentials import connect
from ansible_collections.rayops.k8s.plugins.module_utils._kube.transport import Transport
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.version import ray_release
from ansible_collections.rayops.k8s.plugins.module_utils._ray.dashboard import Dashboard
from ansible_collections.rayops.k8s.plugins.module_utils._ray.drain import drain_nodes
from ansible_collections.rayops.k8s.plugins.module_utils._ray.head_script import SCRIPT_KEY
from ansible_collections.rayops.k8s.plugins.module_utils._ray.jobs import Jobs, mark_of
from ansible_collections.rayops.k8s.plugins.module_utils._ray.listing import (
    list_actors,
    list_placement_groups,
    listing_path,
    node_summary,
    parse_listing,
)
from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import Actor, Drain, NodeWork
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import read_pod
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve import ServeRefused, put_config, read_serve
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_connections import limit_connections
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_metrics import read_tallies
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_room import starting_deployments
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_state import ServeState, config_id
from ansible_collections.rayops.k8s.plugins.module_utils._ray.state import ask_ray
from ansible_collections.rayops.k8s.plugins.module_utils._ray.usage import read_usage
from ansible_collections.rayops.k8s.plugins.module_utils._ray.versions import read_versions
from tests.support.clusters import pods
from tests.support.failure_contract import check_failures
from tests.support.job_contract import check_jobs
from tests.support.manifests import ray_cluster
from tests.support.services import example_service
from tests.support.waiting import eventually

#: In place of Ray's 10,000, which a test cannot fill.
LIST_LIMIT = 12
LEFTOVER = Actor("ActorLocationTracker", "ActorLocationTracker")


def check_contract(run, kube, kubeconfig, image, version, user):
    """`user` does in Ray what the collection only looks at. The first five are given the name of the one worker.

    start_task, end_task  A task `long_task`, which must come to its own end.
    hold, release         An actor `holder` of the class Holder, and a placement group `train`.
    leave_behind          The actor LEFTOVER, which takes no CPU.
    outgrow_the_lists     More actors and placement groups than a list holds, which come and go.
    lacking_module        The context in which Serve is to import the module `missing`.
    """
    code, service = example_service(image)
    kube.create(code)
    spec = {**service["spec"]["rayClusterConfig"], "rayVersion": version, "authOptions": {"mode": "token"}}
    limit = {"name": "RAY_MAX_LIMIT_FROM_DATA_SOURCE", "value": str(LIST_LIMIT)}
    spec["headGroupSpec"]["template"]["spec"]["containers"][0].setdefault("env", []).append(limit)
    run("ray_cluster", definition={**ray_cluster(), "spec": spec})
    client = Client(Transport(connect({"kubeconfig": kubeconfig})), kube.namespace)
    head, worker = map(read_pod, pods(kube))
    dashboard = Dashboard(client, head, 8265)

    _check_token(client, head)
    ray, python = read_versions(client, head, 8265)
    assert (ray, python[:5]) == (version, "3.11.")
    node = eventually(lambda: (nodes := ask_ray(dashboard).nodes) and nodes.by_pod.get(worker.name))
    assert ask_ray(dashboard).nodes.by_pod.keys() == {head.name, worker.name}
    assert (ask_ray(dashboard).nodes.addresses[node], _nodes_at(dashboard, worker.ip)) == (worker.ip, [node])
    # First, since the processes of the other jobs would fill the list.
    check_failures(dashboard, worker.name)
    check_jobs(client, dashboard)
    _check_serve(dashboard, service["spec"]["serveConfigV2"], worker, node, version, user)
    _check_drain(client, dashboard, worker, node, user)


def _check_drain(client, dashboard, worker, node, user):
    head = dashboard.head

    def drain(*, may_preempt):
        return drain_nodes(dashboard, 6379, [Drain(worker, "surplus", node, may_preempt, (LEFTOVER,))])[node]

    user.hold(worker.name)
    held = ("actor Holder (holder)", "placement group train")
    eventually(lambda: ask_ray(dashboard).work.on(node).holders == held)
    user.release(worker.name)
    eventually(lambda: not any(ask_ray(dashboard).work.on(node)))

    user.outgrow_the_lists()
    user.hold(worker.name)
    assert list_placement_groups(dashboard.get_json).is_cut
    assert parse_listing(dashboard.get_json(listing_path("actors", "DEAD", "!="))).is_cut
    eventually(lambda: "actor Holder (holder)" in ask_ray(dashboard).work.on(node).holders)
    eventually(lambda: "reserved in placement groups" in node_summary(dashboard.get_json)["nodeLogicalResources"][node])
    user.release(worker.name)
    user.leave_behind(worker.name)
    eventually(lambda: ask_ray(dashboard).work.on(node) == NodeWork(leftovers=(LEFTOVER,)))
    eventually(lambda: ask_ray(dashboard).activity.busy_with == ())
    assert "no longer idle" in drain(may_preempt=False)

    user.start_task(worker.name)
    assert eventually(lambda: ask_ray(dashboard).work.on(node).tasks) == ("task long_task",)
    eventually(lambda: read_usage(client, head, 8265)["cpus"] == {"used": 1, "total": 1})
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


def _check_serve(dashboard, config, worker, node, version, user):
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
    is_recent = ray_release(version) >= (2, 60)
    assert serve.config_id == config_id(config) or (serve.config_id is None and not is_recent)
    assert serve.import_paths == {"greeter": "greeter:app"}
    assert list(serve.applications["greeter"]["serveDeploymentStatuses"].values()) == [{"status": "HEALTHY"}]
    assert [(replica.instance, replica.ip) for replica in serve.replicas] == [(worker.name, worker.ip)]
    eventually(lambda: all(map(read_serve(dashboard, str).has_healthy_proxy, (dashboard.head, worker))))
    work = ask_ray(dashboard).work.on(node)
    assert (len(work.serve_replicas), work.holders) == (1, ())
    assert ask_ray(dashboard).activity.busy_with == ("Serve application greeter",)
    room = ask_ray(dashboard).serve_room
    ((needed,), others) = room.needs[node], [free for other, free in room.free.items() if other != node]
    assert (needed["CPU"] + room.free[node]["CPU"], room.moves_replicas, room.starting) == (1, is_recent, ())
    details = dashboard.get_json("/api/serve/applications/")
    assert starting_deployments(details, list_actors(dashboard.get_json).rows) == ()
    assert len(starting_deployments(details, [])) == 1
    assert [free.covers(needed) for free in others] == [False]

    _check_proxies(dashboard)

    put_config(dashboard, {"applications": []}, str)
    eventually(lambda: not read_serve(dashboard, str).applications)


class _WithoutExec(Dashboard):
    has_exec = False


def _check_proxies(dashboard):
    answer = dashboard.application(8000).request("GET", "/")
    assert (answer.status, answer.text[:5]) == (200, "Hello")

    names = [proxy.actor_name for proxy in read_serve(dashboard, str).proxies]
    assert len(names) == 2
    limit_connections(_WithoutExec(dashboard.client, dashboard.head, 8265), 6379, [*names, "gone"], is_limited=True)
    assert [job for job in Jobs(dashboard).listed() if mark_of(job, SCRIPT_KEY)] == []

    metrics = dashboard.agent(dashboard.head, "http://127.0.0.1:8080")
    eventually(lambda: "ray_serve_" in metrics.request("GET", "/metrics").text)
    tallies = eventually(lambda: read_tallies(metrics))
    assert (list(tallies), tallies["greeter"][:2], tallies["greeter"].milliseconds > 0) == (["greeter"], (1, 0), True)
