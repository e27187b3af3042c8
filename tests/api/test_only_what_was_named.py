"""A step destroys only what was named, and asks before it ends running work."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import pod_status
from tests.support.clusters import container_of, is_ready, names, pods, stored, uids, with_container
from tests.support.keeper import event_reasons, running_keeper
from tests.support.kubelet import NODE_NAME
from tests.support.manifests import ray_cluster
from tests.support.services import cluster_names, example_service
from tests.support.waiting import eventually

WITH_REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
DELETED_WHEN_IDLE = {"idleTerminationOptions": {"timeoutSeconds": 1, "policy": "Delete"}}


def group_label(pod):
    return pod["metadata"]["labels"]["ray.io/group"]


@pytest.mark.parametrize(
    ("step", "variable"), [("teardown_raycluster", "raycluster_group"), ("suspend_raycluster", "raycluster_groups")]
)
def test_a_variable_that_was_to_narrow_a_removal_stops_it(run, playbook, kube, ray, audit, step, variable):
    run("ray_cluster", definition=ray_cluster(groups={"cpu": 1, "gpu": 1}))
    mark = audit.mark()
    result = playbook(step, check_rc=False, raycluster_name="demo", **{variable: "gpu"})
    assert (result.rc, audit.writes(since=mark), len(pods(kube))) == (2, [], 3)
    assert f"{variable} has no effect" in result.output


@pytest.mark.parametrize("state", ["absent", "suspended", "restarted"])
def test_named_workers_are_not_taken_to_mean_their_whole_group(run, kube, ray, state):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))
    before = pods(kube, "workers")
    request = {"cluster": "demo", "name": "workers", "state": state, "workers_to_delete": names(before)[:1]}
    assert "takes every worker of the group" in run.failing("ray_worker_group", **request)["msg"]
    assert uids(pods(kube, "workers")) == uids(before)


@pytest.mark.parametrize("on", ["workers", "headgroup"])
def test_a_suspension_leaves_a_busy_cluster_as_it_is_until_it_is_forced(run, kube, ray, audit, on):
    run("ray_cluster", definition=ray_cluster())
    ray.put_work(names(pods(kube, on))[0], "actor", "holder")
    request, mark = {"name": "demo", "state": "suspended", "drain_timeout": 1}, audit.mark()

    assert "still busy with actor Holder (holder)" in run.failing("ray_cluster", **request)["msg"]
    assert "a real run waits for actor Holder" in run("ray_cluster", check=True, **request)["warnings"][0]
    assert audit.writes(since=mark) == []

    assert "actor Holder (holder)" in run("ray_cluster", force=True, **request)["warnings"][0]
    assert pods(kube) == []


def test_a_suspension_by_manifest_follows_the_end_of_the_job(run, kube, ray):
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", name="train", cluster="demo", entrypoint="true", wait=False)
    asked = len(ray.requests)
    with ThreadPoolExecutor() as pool:
        suspension = pool.submit(run, "ray_cluster", definition=ray_cluster(suspend=True))
        eventually(lambda: suspension.done() or [one.path for one in ray.requests[asked:]].count("/api/jobs/") > 1)
        assert len(pods(kube)) == 2
        ray.job().finish()
    assert (suspension.result()["cluster"]["status"]["state"], pods(kube)) == ("suspended", [])


@pytest.mark.slow
def test_a_suspended_group_is_drained_and_the_keeper_does_not_cut_that_short(run, server, kube, ray, account, tmp_path):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}), keeper=True, wait=False, **admin(account))
    eventually(lambda: sum(map(is_ready, pods(kube))) == 3)
    idle, busy = names(pods(kube, "workers"))
    ray.put_work(busy, "actor", "holder")
    request = {"cluster": "demo", "name": "workers", "state": "suspended", "drain_timeout": 3}
    with running_keeper(server, kube, tmp_path):
        assert "it holds actor Holder (holder)" in run.failing("ray_worker_group", **request)["msg"]
    assert (names(pods(kube, "workers")), ray.drains) == ([busy], [(idle, "IDLE_TERMINATION", True)])
    run("ray_worker_group", force=True, **{**request, "drain_timeout": 0})
    assert pods(kube, "workers") == []


def admin(account):
    return {"kubeconfig": account("admin").kubeconfig}


def test_a_teardown_names_the_jobs_that_it_ends(run, ray):
    run("ray_cluster", definition=ray_cluster())
    run("ray_job", name="train", cluster="demo", entrypoint="true", wait=False)
    assert run("ray_cluster", name="demo", state="absent")["warnings"] == [
        f"Running now, and ended with the head: job {ray.job().id}."
    ]


@pytest.mark.parametrize("state", ["absent", "suspended"])
def test_a_services_cluster_is_left_to_the_service(run, kube, ray, audit, state):
    run("ray_service", definition=list(example_service()))
    (name,), mark = cluster_names(kube), audit.mark()
    assert "belongs to RayService greeter" in run.failing("ray_cluster", name=name, state=state)["msg"]
    assert audit.writes(since=mark) == []


@pytest.mark.slow
def test_a_name_and_an_image_change_only_the_image(run, playbook, kube, ray):
    manifest = with_container(ray_cluster(groups={"cpu": 2, "gpu": 1}), "gpu", env=[{"name": "MINE", "value": "1"}])
    run("ray_cluster", definition=manifest)
    expected = stored(kube, "manifest")
    for group in ("headgroup", "cpu", "gpu"):
        container_of(expected, group)["image"] = "rayproject/ray:next"
    variables = {"raycluster_name": "demo", "raycluster_image": "rayproject/ray:next"}

    playbook("deploy_raycluster", raycluster_allow_head_restart=True, **variables)

    assert stored(kube, "manifest") == expected
    assert sorted(map(group_label, pods(kube))) == ["cpu", "cpu", "gpu", "headgroup"]
    assert playbook("deploy_raycluster", check_rc=False, raycluster_workers=3, **variables).rc == 2
    assert stored(kube, "manifest") == expected


def test_a_renamed_group_keeps_its_workers_until_the_new_ones_are_ready(run, kube, kubelet, ray):
    run("ray_cluster", definition=ray_cluster(groups={"old": 4}))
    kubelet.status_for = pod_status.unschedulable
    renamed = ray_cluster(groups={"new": 4})

    assert "unschedulable" in run.failing("ray_cluster", definition=renamed, wait_timeout=3)["msg"]
    assert (len(pods(kube, "old")), len(pods(kube, "new"))) == (3, 4)

    for pod in pods(kube, "new")[:2]:
        kubelet.set_status(pod["metadata"]["name"], pod_status.ready(pod))
    run.failing("ray_cluster", definition=renamed, wait_timeout=3)
    assert len(pods(kube, "old")) == 1

    for pod in pods(kube, "new")[2:]:
        kubelet.set_status(pod["metadata"]["name"], pod_status.ready(pod))
    run("ray_cluster", definition=renamed)
    assert pods(kube, "old") == []


@pytest.mark.slow
def test_evacuations_add_up_and_nodes_are_freed_by_name(run, playbook, kube, ray):
    def nodes():
        return [pod["spec"]["nodeName"] for pod in pods(kube, "workers")]

    run("ray_cluster", definition=ray_cluster())
    run("ray_evacuate", nodes=[NODE_NAME])
    run("ray_evacuate", nodes=["elsewhere"])
    assert nodes() == ["third"]

    playbook("evacuate_nodes", raycluster_free_nodes="elsewhere")
    run("ray_worker_group", cluster="demo", replicas=2)
    assert nodes() == ["third", "elsewhere"]


@pytest.mark.slow
def test_an_idle_cluster_that_is_deleted_takes_its_keys_out_of_redis(run, server, kube, ray, account, tmp_path):
    run("ray_cluster", definition=ray_cluster(**WITH_REDIS, **DELETED_WHEN_IDLE), wait=False, **admin(account))
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: kube.list("jobs") or not kube.get("configmaps", "demo-raycluster"))
        assert (names(kube.list("jobs")), kube.list("pods")) == (["demo-redis-cleanup"], [])
        kube.patch("jobs", "demo-redis-cleanup", {"status": completed()}, "status")
        eventually(lambda: not kube.get("configmaps", "demo-raycluster"))


def completed():
    times = dict.fromkeys(("startTime", "completionTime"), "2026-01-01T00:00:00Z")
    return {**times, "conditions": [{"type": name, "status": "True"} for name in ("SuccessCriteriaMet", "Complete")]}


def test_a_keeper_that_may_not_clean_up_redis_only_suspends(run, server, kube, ray, account, tmp_path):
    run("ray_cluster", definition=ray_cluster(**WITH_REDIS, **DELETED_WHEN_IDLE), wait=False, **admin(account))
    rules = [rule for rule in kube.get("roles", "demo-keeper-rights")["rules"] if rule["resources"] != ["jobs"]]
    kube.patch("roles", "demo-keeper-rights", {"rules": rules})
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: "UpkeepFailed" in event_reasons(kube) or not kube.get("configmaps", "demo-raycluster"))
        eventually(lambda: stored(kube, "status").get("state") == "suspended")


def test_turning_fault_tolerance_off_takes_the_keys_out_of_redis(run, kube, ray):
    run("ray_cluster", definition=ray_cluster(**WITH_REDIS))
    with ThreadPoolExecutor() as pool:
        deploy = pool.submit(run, "ray_cluster", definition=ray_cluster(), allow_head_restart=True)
        eventually(lambda: deploy.done() or kube.list("jobs"))
        assert pods(kube, "headgroup")[0]["metadata"]["annotations"]["ray.io/ft-enabled"] == "false"
        kube.patch("jobs", "demo-redis-cleanup", {"status": completed()}, "status")
    assert (deploy.result()["warnings"], kube.list("jobs")) == ([], [])


@pytest.mark.extended
def test_a_services_next_cluster_keeps_off_the_evacuated_nodes(run, kube, ray):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    run("ray_service", definition=[code, service])
    run("ray_evacuate", nodes=[NODE_NAME], force=True, drain_timeout=0)
    run("ray_service", definition=service, image="rayproject/ray:next")
    assert {pod["spec"]["nodeName"] for pod in pods(kube, cluster=cluster_names(kube).pop())} == {"elsewhere"}
