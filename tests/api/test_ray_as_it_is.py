"""Serve's replicas, Ray's own actors and Ray's limits. tests/e2e/test_ray_libraries.py has them on real Ray."""

import pytest

from tests.support.clusters import names, pods, stored, summary, uids
from tests.support.keeper import running_keeper
from tests.support.kubelet import NODE_NAME
from tests.support.manifests import ray_cluster
from tests.support.services import cluster_names, edited, example_service
from tests.support.waiting import eventually

OLD, NEW = "2.52.1", "2.61.0"


@pytest.fixture
def serve(run, kube, ray):
    def start(version, workers=1):
        ray.version = version
        code, service = example_service()
        run(
            "ray_service", definition=[code, edited(service, {"rayClusterConfig.workerGroupSpecs.0.replicas": workers})]
        )
        (name,) = cluster_names(kube)
        return name

    return start


def workers(kube, cluster):
    return [pod for pod in pods(kube, cluster=cluster) if pod["metadata"]["labels"]["ray.io/node-type"] == "worker"]


@pytest.mark.parametrize("version", [OLD, NEW])
@pytest.mark.parametrize("step", ["restart", "evacuation"])
def test_the_only_worker_with_a_replica_goes_once_its_replacement_runs(run, kube, ray, audit, serve, version, step):
    cluster = serve(version)
    (old,), mark = names(workers(kube, cluster)), audit.mark()
    module, request = {
        "restart": ("ray_cluster", {"name": cluster, "state": "restarted"}),
        "evacuation": ("ray_evacuate", {"nodes": [NODE_NAME]}),
    }[step]

    foreseen = run(module, check=True, **request)
    result = run(module, drain_timeout=90, **request)

    assert summary(result) == summary(foreseen)
    assert any(action["kind"] == "ServeReplica" for action in result["actions"]) == (version == OLD)
    (new,) = names(workers(kube, cluster))
    on_pods = [
        (one.verb, one.name) for one in audit.writes(since=mark) if one.resource == "pods" and not one.subresource
    ]
    assert (on_pods[0], on_pods[-1]) == (("create", new), ("delete", old))


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_worker_whose_replica_has_nowhere_to_go_is_not_drained(run, kube, ray, serve, version):
    cluster = serve(version)
    before = uids(workers(kube, cluster))

    message = run.failing("ray_worker_group", cluster=cluster, replicas=0, drain_timeout=1)["msg"]

    assert "no other node has room for its Serve replica greeter:Model" in message
    run("ray_worker_group", cluster=cluster, replicas=1)
    assert (ray.drains, uids(workers(kube, cluster))) == ([], before)


@pytest.mark.parametrize("version", [OLD, NEW])
def test_where_another_worker_has_room_no_extra_one_is_made(run, kube, ray, audit, serve, version):
    cluster = serve(version, workers=2)
    mark = audit.mark()
    run("ray_cluster", name=cluster, state="restarted", drain_timeout=20)
    verbs = [one.verb for one in audit.writes(since=mark) if one.resource == "pods" and not one.subresource]
    assert [verb for verb in verbs if verb != "patch"] == ["delete", "create", "delete", "create"]


def await_passes(keeper, count=4):
    passes = keeper.metric("passes_total")
    eventually(lambda: keeper.metric("passes_total") >= passes + count)


@pytest.mark.slow
@pytest.mark.parametrize("left", ["the actors of Ray Data", "many dead actors", "many removed placement groups"])
def test_what_past_work_has_left_stops_neither_a_rollout_nor_an_idle_suspension(
    run, server, kube, ray, account, tmp_path, left
):
    def leave_it():
        (worker,) = names(pods(kube, "workers"))
        if "Data" in left:
            ray.put_work(worker, "actor", "datasets_stats_actor", "_dataset_stats_actor")
            ray.put_work(worker, "actor", "ActorLocationTracker", "ActorLocationTracker")
        else:
            ray.ended["actors" if "actors" in left else "placement_groups"] = 10_001
        return worker

    run("ray_cluster", definition=ray_cluster())
    worker = leave_it()
    ray.put_work(worker)
    run.failing("ray_cluster", name="demo", state="restarted", drain_timeout=1)
    assert (worker, "PREEMPTION", True) in ray.drains
    ray.work[worker] = [one for one in ray.work[worker] if one[0] != "tasks"]
    run("ray_cluster", name="demo", state="restarted", drain_timeout=20)

    assert leave_it() != worker
    run("ray_cluster", name="demo", suspend_when_idle=1, wait=False, kubeconfig=account("admin").kubeconfig)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: stored(kube, "status").get("state") == "suspended", timeout=30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "ended", "named"),
    [
        ("actor", 0, "actor Cache (cache)"),
        ("placement_group", 0, "placement group cache"),
        ("placement_group", 10_001, "a placement group"),
    ],
)
def test_a_users_work_keeps_a_cluster_busy_and_is_named(run, server, kube, ray, account, tmp_path, kind, ended, named):
    run("ray_cluster", definition=ray_cluster())
    ray.put_work(names(pods(kube, "workers"))[0], kind, "cache", namespace="_cache")
    ray.ended["placement_groups"] = ended
    run("ray_cluster", name="demo", suspend_when_idle=1, wait=False, kubeconfig=account("admin").kubeconfig)
    with running_keeper(server, kube, tmp_path) as keeper:
        await_passes(keeper)
    assert len(pods(kube)) == 2
    usage = run("ray_cluster_info", usage=True)["clusters"][0]["usage"]
    assert (usage["idle_seconds"], usage["busy_with"]) == (None, [named])
