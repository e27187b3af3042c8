"""Clusters, jobs and services in the real Kueue's queue. Runs have only `edit`, unless they install a keeper."""

import itertools
import threading
import time
from contextlib import contextmanager

import pytest

from tests.api.test_cron_jobs import miss_a_tick
from tests.support import pod_status
from tests.support.clusters import (
    condition,
    is_ready,
    names,
    pods,
    shorten_leases,
    summary,
    uids,
    with_container,
    with_group,
)
from tests.support.faulty_runs import killed_after
from tests.support.keeper import running_keeper
from tests.support.kubelet import NODE_NAME
from tests.support.kueue import Queue, running_kueue
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.objects import plain_pod, ray_cron_job, ray_job
from tests.support.release import run_released, unpack_release
from tests.support.services import example_service
from tests.support.waiting import eventually

QUEUE, POD_GROUP = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/pod-group-name"
#: Each Pod asks for 50m.
POD = 50
QUICK = {"wait_timeout": 40, "queue_timeout": 40}


@pytest.fixture(scope="module", autouse=True)
def kueue(server, tmp_path_factory):
    """With the collection's CRD, so that a record would be a RayCluster, which this Kueue watches."""
    ModuleRunner(kubeconfig=server.kubeconfig)("ray_crd")
    with running_kueue(server, tmp_path_factory.mktemp("kueue"), ("pod", "ray.io/raycluster")):
        yield


@pytest.fixture
def queue(kube, ray, kubelet):
    # Ray ends with 0 on SIGTERM, which is the harder case: such a member keeps its seat.
    kubelet.exit_code = 0
    queue = Queue(kube)
    queue.allow(3 * POD)
    return queue


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig}


def in_queue(manifest, name="team"):
    return {**manifest, "metadata": {**manifest["metadata"], "labels": {QUEUE: name}}}


def cluster(name="demo", workers=2, **spec):
    return in_queue(ray_cluster(name, groups={"workers": workers}, **spec))


def with_cpu(manifest, cpu, group="workers"):
    return with_container(manifest, group, resources={"requests": {"cpu": f"{cpu}m", "memory": "256Mi"}})


def scheduled(kube, name="demo"):
    return [pod for pod in pods(kube, cluster=name) if pod["spec"].get("nodeName")]


def ready(kube, name="demo"):
    return [pod for pod in pods(kube, cluster=name) if is_ready(pod)]


def workloads(kube):
    return uids(kube.list("workloads"))


def settles_at(kube, queue, cpu):
    """That much quota is taken, and no Pod is left behind a finalizer."""
    eventually(lambda: not any("deletionTimestamp" in pod["metadata"] for pod in kube.list("pods")), 20)
    eventually(lambda: queue.taken() == cpu, 20)


def pods_made(audit, since):
    return [one for one in audit.writes(since) if (one.verb, one.resource) == ("create", "pods")]


def preempt(kube, queue, cpu):
    """Returns what ends the preemption."""
    pod = plain_pod("urgent", {QUEUE: "team", "kueue.x-k8s.io/priority-class": queue.priority_class(1000)})
    pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": f"{cpu}m"}}
    kube.create(pod)
    eventually(lambda: is_ready(kube.get("pods", "urgent")))
    return lambda: kube.delete("pods", "urgent")


@contextmanager
def meanwhile(act):
    errors = []

    def guarded():
        try:
            act()
        except Exception as error:  # noqa: BLE001 (raised again in the test's thread)
            errors.append(error)

    thread = threading.Thread(target=guarded)
    thread.start()
    try:
        yield
    finally:
        thread.join(timeout=120)
    assert not errors


def test_the_second_of_two_clusters_waits_whole_until_the_first_is_torn_down(run, kube, queue, audit):
    queue.allow(5 * POD)
    foreseen = run("ray_cluster", check=True, definition=cluster("first"))
    assert audit.writes() == []
    first = run("ray_cluster", definition=cluster("first"), **QUICK)
    assert summary(first) == summary(foreseen)
    assert first["warnings"] == []
    assert condition(first["cluster"]["status"], "Queued")["status"] == "False"
    mark = audit.mark()
    assert not run("ray_cluster", definition=cluster("first"))["changed"]
    assert audit.writes(since=mark) == []

    second = run("ray_cluster", definition=cluster("second"), wait=False)
    assert "is queued" in " ".join(second["notes"])
    failure = run.failing("ray_cluster", name="second", wait_timeout=1, queue_timeout=4)["msg"]
    assert "still queued after queue_timeout" in failure
    assert "insufficient unused quota for cpu" in failure
    status = run("ray_cluster_info", name="second")["clusters"][0]["status"]
    assert condition(status, "Ready")["reason"] == "Queued"
    assert "insufficient unused quota for cpu" in condition(status, "Queued")["message"]
    assert (len(pods(kube, cluster="second")), scheduled(kube, "second")) == (3, [])

    run("ray_cluster", name="first", state="absent", wait_timeout=30)
    assert run("ray_cluster", name="second", **QUICK)["cluster"]["status"]["state"] == "ready"
    settles_at(kube, queue, 3 * POD)
    run("ray_cluster", name="second", state="absent", wait=False)
    settles_at(kube, queue, 0)
    assert kube.list("pods") == []


def test_time_in_the_queue_is_shown_and_is_no_failure_to_start(playbook, kube, queue):
    queue.allow(POD)
    running = playbook.start([{"rayops.k8s.ray_cluster": {"definition": cluster(), "wait_timeout": 5}}])
    eventually(lambda: len(pods(kube)) == 3)
    time.sleep(9)
    queue.allow(3 * POD)
    result = running.wait()
    assert result.rc == 0, result.output
    assert "head queued: couldn't assign flavors" in result.output


def test_the_workload_itself_is_read_where_that_is_allowed(run, server, queue):
    deploy = {"definition": in_queue(cluster(), "misspelt"), "kubeconfig": server.kubeconfig, "queue_timeout": 3}
    assert "LocalQueue misspelt doesn't exist" in run.failing("ray_cluster", **deploy)["msg"]


@pytest.mark.parametrize("group", ["workers", "headgroup"])
@pytest.mark.parametrize("exit_code", [0, 1])
@pytest.mark.parametrize("how", ["exits", "is deleted"])
def test_a_lost_pod_is_replaced_once(run, kube, kubelet, queue, audit, group, exit_code, how):
    run("ray_cluster", definition=cluster(), **QUICK)
    lost, before, mark = pods(kube, group)[0], workloads(kube), audit.mark()
    if how == "exits":
        kubelet.set_status(lost["metadata"]["name"], pod_status.stopped(lost, exit_code))
    else:
        kubelet.exit_code = exit_code
        kube.delete("pods", lost["metadata"]["name"])
    run("ray_cluster", name="demo", **QUICK)
    settles_at(kube, queue, 3 * POD)
    assert (len(pods_made(audit, mark)), len(ready(kube)), workloads(kube)) == (1, 3, before)


@pytest.mark.parametrize("exit_code", [0, 143])
def test_a_new_image_rolls_out_without_giving_up_the_quota(run, kube, kubelet, queue, audit, exit_code):
    kubelet.exit_code = exit_code
    run("ray_cluster", definition=cluster(), **QUICK)
    run("ray_cluster", definition=cluster("rival"), wait=False)
    eventually(lambda: len(workloads(kube)) == 2)
    before, mark = workloads(kube), audit.mark()
    rolled = {"definition": with_container(cluster(), image="ray:2"), "max_surge": 1, "max_unavailable": 0, **QUICK}
    foreseen, result = run("ray_cluster", check=True, **rolled), run("ray_cluster", **rolled)
    assert summary(result) == summary(foreseen)
    assert "max_surge is not used" in result["warnings"][0]
    assert len(pods_made(audit, mark)) == 2

    run("ray_cluster", definition=cluster(image="ray:3"), allow_head_restart=True, **QUICK)
    settles_at(kube, queue, 3 * POD)
    assert [pod["spec"]["containers"][0]["image"] for pod in ready(kube)] == ["ray:3"] * 3
    assert (workloads(kube), scheduled(kube, "rival")) == (before, [])


@pytest.mark.parametrize(
    ("edited", "cause", "taken"),
    [
        (with_cpu(cluster(), 70), "the requests or the placement of worker group workers", POD + 140),
        (with_cpu(cluster(), 20, "headgroup"), "the requests or the placement of the head", 2 * POD + 20),
        (cluster(workers=1), "a minimum of 1 in place of 2 Pods", 2 * POD),
        (ray_cluster(groups={"workers": 2}), f"the label {QUEUE}", 0),
    ],
)
def test_what_needs_another_workload_needs_consent(run, kube, queue, audit, edited, cause, taken):
    queue.allow(4 * POD)
    run("ray_cluster", definition=cluster(), **QUICK)
    before, mark = uids(pods(kube)), audit.mark()
    refusal = run.failing("ray_cluster", definition=edited)["msg"]
    assert cause in refusal
    assert "allow_head_restart" in refusal
    deploy = {"definition": edited, "allow_head_restart": True, **QUICK}
    foreseen = run("ray_cluster", check=True, **deploy)
    assert audit.writes(since=mark) == []
    assert summary(run("ray_cluster", **deploy)) == summary(foreseen)
    settles_at(kube, queue, taken)
    assert not before & uids(pods(kube))
    assert not run("ray_cluster", **deploy)["changed"]


def test_a_run_that_is_killed_while_the_cluster_queues_again_is_finished_by_the_next(run, kube, queue, proxy, through):
    run("ray_cluster", definition=cluster(), **QUICK)
    for last in itertools.count(1):
        cpu = 20 + last
        deploy = {"definition": with_cpu(cluster(), cpu), **QUICK}
        result = killed_after(last, proxy, "ray_cluster", allow_head_restart=True, **deploy, **through)
        shorten_leases(kube)
        # The consent is stored with the edit.
        is_stored = f'"{cpu}m"' in kube.get("configmaps", "demo-raycluster")["data"]["manifest"]
        run("ray_cluster", allow_head_restart=not is_stored, **deploy)
        settles_at(kube, queue, POD + 2 * cpu)
        assert len(ready(kube)) == len(kube.list("pods")) == 3
        if result:
            assert (result.get("msg"), last > 10) == (None, True)
            return


def test_a_cluster_that_still_waits_is_changed_without_consent(run, kube, queue):
    run("ray_cluster", definition=cluster(workers=5), wait=False)
    eventually(lambda: workloads(kube))
    run("ray_cluster", definition=cluster(), **QUICK)
    settles_at(kube, queue, 3 * POD)


def test_later_workers_queue_alone_and_go_first(run, kube, queue):
    queue.allow(4 * POD)
    run("ray_cluster", definition=cluster(), **QUICK)
    members = uids(pods(kube))
    failure = run.failing("ray_worker_group", cluster="demo", replicas=4, wait_timeout=20, queue_timeout=4)["msg"]
    assert "1 Pod from queue team: couldn't assign flavors" in failure
    assert len(ready(kube)) == 4
    run("ray_worker_group", cluster="demo", replicas=2, **QUICK)
    settles_at(kube, queue, 3 * POD)
    assert uids(pods(kube)) == members
    assert "queue again" in run.failing("ray_worker_group", cluster="demo", replicas=1)["msg"]


def test_a_worker_that_waits_holds_up_no_rollout_and_takes_a_free_seat(run, kube, queue):
    run("ray_cluster", definition=cluster(), **QUICK)
    run("ray_cluster", definition=cluster(workers=3), wait=False)
    run("ray_cluster", definition=with_container(cluster(workers=3), image="ray:2"), wait=False, **QUICK)
    assert [pod["spec"]["containers"][0]["image"] for pod in pods(kube, "workers")] == ["ray:2"] * 3
    member = next(pod for pod in pods(kube, "workers") if POD_GROUP in pod["metadata"]["labels"])
    run("ray_worker_group", cluster="demo", workers_to_delete=names([member]), **QUICK)
    settles_at(kube, queue, 3 * POD)
    assert len(ready(kube)) == len(pods(kube)) == 3


def test_the_hosts_of_a_later_replica_are_admitted_together(run, kube, queue):
    queue.allow(4 * POD)
    manifest = with_group(cluster(workers=1), numOfHosts=2)
    run("ray_cluster", definition=manifest, **QUICK)
    run.failing("ray_worker_group", cluster="demo", replicas=2, queue_timeout=2)
    assert (len(pods(kube)), len(scheduled(kube))) == (5, 3)
    queue.allow(5 * POD)
    run("ray_cluster", name="demo", **QUICK)
    run("ray_worker_group", cluster="demo", replicas=1, **QUICK)
    settles_at(kube, queue, 3 * POD)


def test_an_evacuation_and_a_head_restart_keep_the_seats(run, kube, queue):
    manifest = cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    run("ray_cluster", definition=manifest, **QUICK)
    before, workers = workloads(kube), uids(pods(kube, "workers"))
    restarted = with_container(manifest, "headgroup", env=[{"name": "A", "value": "b"}])
    run("ray_cluster", definition=restarted, allow_head_restart=True, **QUICK)
    assert uids(pods(kube, "workers")) == workers
    run("ray_evacuate", nodes=[NODE_NAME], allow_head_restart=True, force=True, drain_timeout=0, **QUICK)
    settles_at(kube, queue, 3 * POD)
    assert ([pod["spec"]["nodeName"] for pod in ready(kube)], workloads(kube)) == (["elsewhere"] * 3, before)


def test_a_member_on_a_lost_node_is_replaced_by_a_worker_that_queues_alone(run, kube, kubelet, queue):
    queue.allow(4 * POD)
    run("ray_cluster", definition=cluster(), **QUICK)
    kubelet.finish_deletions = False
    kube.delete("pods", names(pods(kube, "workers"))[0])
    run("ray_cluster", name="demo", wait_timeout=60)
    assert [POD_GROUP in pod["metadata"]["labels"] for pod in ready(kube)].count(False) == 1
    assert len(ready(kube)) == 3


def test_a_head_that_waits_alone_takes_the_seat_of_one_on_a_lost_node(run, kube, kubelet, queue):
    run("ray_cluster", definition=cluster(), **QUICK)
    lost = names(pods(kube, "headgroup"))[0]
    kubelet.hold_deletions.add(lost)
    kube.delete("pods", lost, grace=1)
    eventually(lambda: run("ray_cluster", name="demo", wait=False) and pods(kube, "headgroup"), 90, interval=3)
    assert POD_GROUP not in pods(kube, "headgroup")[0]["metadata"]["labels"]
    kubelet.hold_deletions.clear()
    run("ray_cluster", name="demo", **QUICK)
    assert [POD_GROUP in pod["metadata"]["labels"] for pod in ready(kube)] == [True] * 3
    settles_at(kube, queue, 3 * POD)


def test_a_task_for_one_group_never_sends_the_cluster_to_the_back(run, kube, queue, audit):
    run("ray_cluster", definition=cluster(upgradeStrategy={"type": "Recreate"}), **QUICK)
    mark, before = audit.mark(), uids(pods(kube))
    assert "queue again" in run.failing("ray_worker_group", cluster="demo", replicas=1)["msg"]
    assert audit.writes(mark) == []
    run("ray_cluster", definition=cluster(workers=1, upgradeStrategy={"type": "Recreate"}), **QUICK)
    assert not before & uids(pods(kube))


def test_a_priority_class_lets_one_cluster_preempt_another(run, kube, queue):
    run("ray_cluster", definition=cluster("low"), **QUICK)
    urgent = cluster()
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = queue.priority_class(1000)
    assert run("ray_cluster", definition=urgent, **QUICK)["warnings"] == []
    assert (len(ready(kube)), pods(kube, cluster="low")) == (3, [])
    run("ray_cluster", name="low", state="absent", wait_timeout=30)
    settles_at(kube, queue, 3 * POD)


def test_a_suspension_frees_the_quota(run, kube, queue):
    run("ray_cluster", definition=cluster(), **QUICK)
    run("ray_cluster", name="demo", state="suspended", force=True, **QUICK)
    settles_at(kube, queue, 0)
    run("ray_cluster", name="demo", state="present", **QUICK)
    settles_at(kube, queue, 3 * POD)


def test_a_teardown_frees_the_pods_of_a_record_that_was_deleted_by_hand(run, kube, queue):
    run("ray_cluster", definition=cluster(), **QUICK)
    kube.delete("configmaps", "demo-raycluster")
    eventually(lambda: not pods(kube))
    foreseen = run("ray_cluster", check=True, name="demo", state="absent")
    assert len(kube.list("pods")) == 3
    assert summary(run("ray_cluster", name="demo", state="absent")) == summary(foreseen) != {}
    settles_at(kube, queue, 0)


@pytest.mark.parametrize("exit_code", [0, 143])
def test_after_a_preemption_the_cluster_queues_again(run, kube, kubelet, queue, exit_code):
    kubelet.exit_code = exit_code
    run("ray_cluster", definition=cluster(), **QUICK)
    before = workloads(kube)
    finish = preempt(kube, queue, 2 * POD)
    run("ray_cluster", name="demo", wait=False, **QUICK)
    settles_at(kube, queue, 2 * POD)
    assert (len(pods(kube)), scheduled(kube)) == (3, [])
    finish()
    run("ray_cluster", name="demo", **QUICK)
    settles_at(kube, queue, 3 * POD)
    eventually(lambda: workloads(kube) == before, 20)


def test_a_workload_that_an_administrator_has_stopped_stays_stopped(run, kube, queue):
    run("ray_cluster", definition=cluster(), **QUICK)
    (name,) = names(kube.list("workloads"))
    kube.patch("workloads", name, {"spec": {"active": False}})
    eventually(lambda: not pods(kube))
    assert "deactivated" in run.failing("ray_cluster", name="demo", queue_timeout=3)["msg"]
    assert scheduled(kube) == []
    kube.patch("workloads", name, {"spec": {"active": True}})
    run("ray_cluster", name="demo", **QUICK)
    settles_at(kube, queue, 3 * POD)


def test_the_keeper_heals_and_queues_again_with_no_run(run, server, kube, kubelet, queue, admin, tmp_path):
    queue.allow(4 * POD)
    run("ray_cluster", definition=cluster(), keeper=True, wait=False, **admin)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: len(ready(kube)) == 3)
        lost = pods(kube, "workers")[0]
        kubelet.set_status(lost["metadata"]["name"], pod_status.stopped(lost, 0))
        eventually(lambda: len(ready(kube)) == 3)
        run("ray_worker_group", cluster="demo", replicas=3, **QUICK)
        settles_at(kube, queue, 4 * POD)
        before = uids(pods(kube))
        finish = preempt(kube, queue, 3 * POD)
        # The worker that was admitted alone goes too, and is made again only after the cluster's admission.
        eventually(lambda: len(pods(kube)) == 3 and not before & uids(pods(kube)))
        settles_at(kube, queue, 3 * POD)
        assert scheduled(kube) == []
        finish()
        eventually(lambda: len(ready(kube)) == 4)
        settles_at(kube, queue, 4 * POD)


def test_under_autoscaling_only_the_minimum_is_one_pod_group(run, kube, queue, admin):
    queue.allow(POD)
    manifest = with_group(cluster(workers=3, enableInTreeAutoscaling=True), minReplicas=1, maxReplicas=5)
    run("ray_cluster", definition=manifest, wait=False, **admin, **QUICK)
    assert (len(pods(kube)), scheduled(kube)) == (2, [])
    queue.allow(5000)
    run("ray_worker_group", cluster="demo", replicas=3, **QUICK)
    sizes = sorted(sum(one["count"] for one in workload["spec"]["podSets"]) for workload in kube.list("workloads"))
    assert sizes == [1, 1, 2]


@pytest.mark.parametrize("policy", ["Suspend", "Delete"])
def test_an_idle_cluster_that_the_keeper_ends_frees_its_quota(run, server, kube, queue, admin, tmp_path, policy):
    manifest = cluster(idleTerminationOptions={"timeoutSeconds": 1, "policy": policy})
    run("ray_cluster", definition=manifest, wait=False, **admin)
    eventually(lambda: len(ready(kube)) == 3)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: not kube.list("pods"))
    settles_at(kube, queue, 0)


def test_no_record_is_a_raycluster_that_kueue_would_suspend(run, kube, queue, audit):
    refusal = run.failing("ray_cluster", definition=cluster(), record="custom_resource")["msg"]
    assert "Kueue would suspend RayCluster demo" in refusal
    assert audit.writes() == []
    run("ray_cluster", definition=ray_cluster("plain"), **QUICK)
    assert "recorded in a RayCluster" in run.failing("ray_cluster", definition=in_queue(ray_cluster("plain")))["msg"]

    queue.add_local_queue("default")
    explicit = {"definition": ray_cluster(), "record": "custom_resource"}
    eventually(lambda: "Kueue would suspend" in run.execute("ray_cluster", True, False, explicit).get("msg", ""))
    assert run("ray_cluster", definition=ray_cluster(), **QUICK)["cluster"]["status"]["state"] == "ready"
    assert [(one["metadata"]["name"], one["spec"].get("suspend")) for one in kube.list("rayclusters")] == [
        ("plain", None)
    ]
    settles_at(kube, queue, 2 * POD)
    run("ray_cluster", name="demo", state="absent", wait_timeout=30)
    settles_at(kube, queue, 0)


def test_a_running_cluster_joins_a_queue_only_with_consent(run, kube, queue):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}), record="configmap", **QUICK)
    assert f"because of the label {QUEUE}" in run.failing("ray_cluster", definition=cluster())["msg"]
    run("ray_cluster", definition=cluster(), allow_head_restart=True, **QUICK)
    settles_at(kube, queue, 3 * POD)


def test_a_cluster_that_the_first_release_started_outside_the_queue_stays(run, kube, queue, audit, editor, tmp_path):
    options = {"kubeconfig": editor.kubeconfig, "namespace": kube.namespace, "record": "configmap"}
    made = run_released(unpack_release(tmp_path), "ray_cluster", definition=cluster(), **options)
    assert not made.get("failed"), made["msg"]
    before, mark = uids(pods(kube)), audit.mark()
    result = run("ray_cluster", definition=cluster(), allow_head_restart=True, **QUICK)
    assert "started outside the queue" in result["warnings"][0]
    assert {one.verb for one in audit.writes(since=mark) if one.resource == "pods"} == {"patch"}
    assert not any(QUEUE in pod["metadata"]["labels"] for pod in pods(kube))
    run("ray_worker_group", cluster="demo", replicas=4, **QUICK)
    assert before < uids(ready(kube))
    assert workloads(kube) == set()
    run("ray_cluster", definition=cluster(), state="suspended", force=True, **QUICK)
    assert run("ray_cluster", name="demo", state="present", **QUICK)["warnings"] == []
    settles_at(kube, queue, 3 * POD)


def job(**spec):
    return in_queue(ray_job(rayClusterSpec=cluster()["spec"], shutdownAfterJobFinishes=True, **spec))


def test_a_queued_job_returns_and_its_deadlines_begin_at_its_admission(run, kube, queue, ray):
    queue.allow(POD)
    manifest = job(activeDeadlineSeconds=8)
    result = run("ray_job", definition=manifest, wait=False, cluster_timeout=5)
    assert "RayJob job is queued" in " ".join(result["notes"])
    status = run("ray_job_info", name="job")["job"]["status"]
    assert (status["jobDeploymentStatus"], status["reason"]) == ("Initializing", "Queued")
    assert "insufficient quota for cpu" in status["message"]
    assert "still queued" in run.failing("ray_job", definition=manifest, queue_timeout=1)["msg"]

    ray.on_submit = lambda submitted: threading.Timer(1, submitted.finish, ["done\n"]).start()
    with meanwhile(lambda: (time.sleep(10), queue.allow(3 * POD))):
        result = run("ray_job", definition=manifest, cluster_timeout=6, wait_timeout=8, queue_timeout=40)
    assert (result["logs"], len(ray.submissions)) == ("done\n", 1)
    assert "reason" not in result["job"]["status"]
    settles_at(kube, queue, 0)


def test_a_job_that_fits_is_submitted_even_with_wait_false(run, queue, ray):
    assert run("ray_job", definition=job(), wait=False)["job"]["status"]["jobDeploymentStatus"] == "Running"
    assert len(ray.submissions) == 1


def test_a_preempted_job_runs_again_and_has_not_failed(run, kube, queue, ray):
    def interrupt():
        ray.job(1)
        eventually(lambda: "Running" in kube.get("configmaps", "job-rayjob")["data"]["status"])
        finish = preempt(kube, queue, 2 * POD)
        time.sleep(3)
        finish()
        ray.job(2).finish("second try\n")

    with meanwhile(interrupt):
        result = run("ray_job", definition=job(), **QUICK)
    assert (result["logs"], result["job"]["status"]["failed"]) == ("second try\n", 0)
    assert len(ray.submissions) == 2
    settles_at(kube, queue, 0)


def test_the_keeper_starts_a_queued_job_and_cleans_up(run, server, kube, queue, ray, admin, tmp_path):
    queue.allow(POD)
    notes = run("ray_job", definition=job(), wait=False, keeper=True, **admin)["notes"]
    assert "The keeper starts it" in " ".join(notes)
    with running_keeper(server, kube, tmp_path):
        queue.allow(3 * POD)
        ray.job(1)
        eventually(lambda: "Running" in kube.get("configmaps", "job-rayjob")["data"]["status"])
        preempt(kube, queue, 2 * POD)()
        ray.job(2).finish("done\n")
        eventually(lambda: not kube.list("pods"))
    settles_at(kube, queue, 0)
    assert run("ray_job_info", name="job")["job"]["status"]["jobStatus"] == "SUCCEEDED"


def test_a_cron_jobs_cluster_queues(run, server, kube, queue, ray, admin, tmp_path):
    queue.allow(POD)
    manifest = ray_cron_job("@yearly", **job()["spec"])
    run("ray_cron_job", definition=manifest, wait=False, **admin)
    run("ray_cron_job", definition=in_queue(manifest), wait=False)
    name = miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: "Queued" in str(kube.get("configmaps", f"{name}-rayjob")))
        assert [pod["spec"].get("nodeName") for pod in kube.list("pods")] == [None] * 3
        queue.allow(3 * POD)
        ray.job().finish()
        eventually(lambda: not kube.list("pods"))
    settles_at(kube, queue, 0)


def service(workers=2):
    manifest = in_queue(example_service()[1])
    manifest["spec"] |= {"rayClusterConfig": cluster(workers=workers)["spec"], "rayClusterDeletionDelaySeconds": 0}
    return manifest


def test_a_service_queues_and_shrinks_by_way_of_a_new_cluster(run, kube, queue):
    queue.allow(POD)
    result = run("ray_service", definition=service(), wait=False)
    assert "is queued" in " ".join(result["notes"])
    with meanwhile(lambda: (time.sleep(8), queue.allow(5 * POD))):
        first = run("ray_service", definition=service(), wait_timeout=6, queue_timeout=40)
    assert condition(first["service"]["status"], "Ready")["status"] == "True"
    settles_at(kube, queue, 3 * POD)
    before = uids(kube.list("pods"))
    run("ray_service", definition=service(workers=1), **QUICK)
    settles_at(kube, queue, 2 * POD)
    assert not before & uids(kube.list("pods"))
    assert not run("ray_service", definition=service(workers=1), **QUICK)["changed"]
    run("ray_service", name=service()["metadata"]["name"], state="absent")
    settles_at(kube, queue, 0)


def test_kubectl_drain_ends_and_the_replacement_takes_the_seat(run, admin, server, kube, queue, tmp_path):
    run("ray_cluster", definition=cluster(), **admin, **QUICK)
    before, admitted = uids(pods(kube, "workers")), workloads(kube)
    only_ours = f"--pod-selector=ray.io/node-type=worker,test={kube.namespace}"
    kube.kubectl("label", "pods", "--all", f"test={kube.namespace}")

    with running_keeper(server, kube, tmp_path):
        try:
            assert "drained" in kube.kubectl("drain", NODE_NAME, only_ours, "--delete-emptydir-data", "--timeout=60s")
        finally:
            kube.kubectl("uncordon", NODE_NAME)
        eventually(lambda: len(ready(kube)) == 3)
        settles_at(kube, queue, 3 * POD)

    assert (before & uids(pods(kube)), workloads(kube)) == (set(), admitted)
