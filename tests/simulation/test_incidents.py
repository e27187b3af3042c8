"""What a record keeps of the Pods that have ended unasked, and what it has held."""

import json

import pytest

from tests.simulation.cluster.kubelet import NODES
from tests.simulation.invariants.past import versions
from tests.simulation.manifests import cluster, cron_job, job, service
from tests.simulation.stories import all_ends_well, sends, tick_job
from tests.support import pod_status
from tests.support.stand_in_ray.jobs import Job

PASSWORD = "Tr0ub4dor-and-3"


def incidents(world, module="ray_cluster_info"):
    return world.run(module)["incidents"]


def told(world, module="ray_cluster_info"):
    return [(one["reason"], one["pod"], one["node"]) for one in incidents(world, module)]


def where(pod):
    return pod.name, pod["spec"]["nodeName"]


def row(world, name):
    return world.run("ray_status_info", name=name)["records"][0]


@pytest.mark.parametrize("role", ["head", "worker"])
@pytest.mark.parametrize(
    ("befall", "reason"),
    [
        (lambda world, pod: world.lose(pod), "Deleted"),
        (lambda world, pod: world.lose(pod, is_evicted=True), "Evicted"),
        (lambda world, pod: world.disruptions.evict(pod), "Evicted"),
        (lambda world, pod: world.kubelet.crash(pod), "Crashed"),
        (lambda world, pod: world.kubelet.crash(pod, 137, "OOMKilled"), "OOMKilled"),
    ],
    ids=["deleted", "under pressure", "drained", "crashed", "killed"],
)
def test_the_keeper_notes_each_end_once_with_an_event(world, role, befall, reason):
    world.run("ray_cluster", definition=cluster())
    world.wait(10)
    (pod,) = world.pods(role=role)

    befall(world, pod)
    world.wait(200)

    assert told(world) == [(reason, *where(pod))]
    (event,) = (event for event in world.store.list("events") if event["type"] == "Warning")
    assert (event["reason"], f"{pod.name} on node {pod['spec']['nodeName']}" in event["message"]) == (reason, True)


def test_with_no_keeper_the_next_run_notes_what_has_gone_meanwhile(world):
    world.run("ray_cluster", definition=cluster(), keeper=False)
    world.lose(worker := world.pods(role="worker")[0])
    world.run("ray_cluster", name="main")
    assert told(world) == [("Deleted", *where(worker))]


def test_what_was_asked_for_is_no_incident_even_if_its_run_is_killed(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 3}))
    world.start("ray_worker_group", cluster="main", name="a", replicas=1)
    world.kill(world.catch(sends("DELETE", "/pods/"), after=True))
    world.wait(60)
    world.run("ray_cluster", definition=cluster("ray:2", head_image="ray:2"), allow_head_restart=True)
    world.run("ray_cluster", name="main", state="suspended")
    all_ends_well(world)
    assert incidents(world) == []


@pytest.mark.parametrize("can_read", [True, False])
def test_the_log_is_read_before_the_pod_is_deleted_and_shows_no_secret(world, can_read):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "app"}, "stringData": {"A": PASSWORD}}
    manifest = cluster()
    container = manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]
    container["envFrom"] = [{"secretRef": {"name": "app"}}]
    world.run("ray_cluster", definition=[secret, manifest])
    if not can_read:
        role = world.store.get("roles", "main-keeper-rights")
        world.store.put(
            "roles", {**role, "rules": [one for one in role["rules"] if one.get("resourceNames") != ["app"]]}
        )
    (worker,) = world.pods(role="worker")
    world.network.pod_logs[worker.name] = f"started with {PASSWORD}\nthe last words\n"

    world.lose(worker, is_evicted=True)
    world.wait(30)

    (incident,) = incidents(world)
    assert incident["log"].startswith("started with ********\nthe last words" if can_read else "(No log is stored")
    assert PASSWORD not in json.dumps([world.store.list("configmaps"), world.store.list("events")])
    assert worker.name not in [pod.name for pod in world.pods()]


@pytest.mark.parametrize(("by", "reasons"), [("kernel", ["OOMKilled"]), ("ray", ["OOMKilledByRay"]), ("signal", [])])
def test_a_kill_for_memory_in_a_container_that_lives_on_is_noted_once_by_any_keeper(world, by, reasons):
    world.run("ray_cluster", definition=cluster())
    (worker,) = world.pods(role="worker")
    world.ray.head_of(worker).kill_process(worker.name, by)
    world.wait(130)
    world.kill(*world.keepers.running)
    world.wait(200)
    assert told(world) == [(reason, *where(worker)) for reason in reasons]
    assert len([one for one in world.network.requests if b"count_kills_on" in one.body]) <= 2


@pytest.mark.slow
def test_a_crash_loop_of_a_thousand_stays_within_the_limit_and_hides_no_other_incident(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 2}))
    lost, looping = world.pods(role="worker")
    world.lose(lost)
    # As JSON, each of these takes twelve bytes.
    world.network.pod_logs[looping.name] = f"{chr(0x1F4A5) * 200}\n" * 100
    for _ in range(1000):
        world.wait(1)
        world.kubelet.crash(world.store.by_uid[looping.uid])
    world.wait(10)

    sizes = [len(record.object["data"]["state"]) for *_, record in versions(world, "raycluster")]
    assert (len(sizes) > 900, max(sizes) < 34 * 1024) == (True, True)
    found = incidents(world)
    assert (found[0]["pod"], found[-1]["id"]) == (lost.name, f"{looping.name}/1000")


def test_a_service_keeps_the_incidents_and_hours_of_a_cluster_that_it_has_replaced(world):
    world.run("ray_service", definition=service("good1", groups={"a": 1}))
    world.lose(worker := world.pods(role="worker")[0])
    world.wait(3600 - world.now)
    world.run("ray_service", definition=service("good1", "ray:2", groups={"a": 1}))
    world.wait(7200 - world.now)

    assert told(world, "ray_service_info") == [("Deleted", *where(worker))]
    assert (len(world.records("raycluster")), row(world, "shop")["cpu_hours"]) == (1, pytest.approx(4, abs=0.02))


def test_hours_follow_the_pods_and_stop_with_a_suspension(world):
    manifest = cluster(groups={"a": 2})
    container = manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]
    container["resources"] = {"requests": {"cpu": "500m"}, "limits": {"cpu": "4", "nvidia.com/gpu": "2"}}
    world.run("ray_cluster", definition=manifest, keeper=False)
    world.wait(3600)
    world.run("ray_worker_group", cluster="main", name="a", replicas=1)
    world.wait(3600)
    world.run("ray_cluster", name="main", state="suspended", wait=False)
    world.wait(3600)

    shown = row(world, "main")
    assert (shown["state"], shown["cpu_hours"], shown["gpu_hours"]) == (
        "Suspended",
        pytest.approx(2 + 1.5, abs=0.02),
        pytest.approx(4 + 2, abs=0.02),
    )


@pytest.mark.parametrize("history_limit", [0, 2])
def test_a_cron_job_remembers_the_jobs_that_it_no_longer_keeps(world, history_limit):
    manifest = cron_job("1,3,5,7 * * * *", seconds=36, shutdownAfterJobFinishes=True)
    manifest["metadata"]["labels"] = {"team": "ml"}
    world.run("ray_cron_job", definition=manifest, history_limit=history_limit, max_recoveries=1)
    world.until(lambda: world.ray.jobs)
    world.lose(head := world.pods(role="head")[0])
    assert world.records("rayjob")[0].object.labels["team"] == "ml"
    world.wait(500)

    shown = row(world, "nightly")
    assert [result["outcome"] for result in shown["history"]] == ["succeeded"] * 4
    assert (shown["next_run"][14:], shown["cpu_hours"] * 3600) == ("01:00Z", pytest.approx(4 * 39, abs=12))
    assert told(world, "ray_cron_job_info") == [("Deleted", *where(head))]


def test_the_status_does_not_take_a_stale_records_word(world):
    world.run("ray_cluster", definition=cluster(), keeper=False)
    world.run("ray_service", definition=service("good1"), keeper=False)
    world.run("ray_job", definition=job(exit_code=3), keeper=False, wait=False)
    for head in (pod for pod in world.pods(role="head") if not pod.name.startswith("train")):
        world.lose(head)
    world.wait(10)
    sent = len(world.network.requests)

    rows = world.run("ray_status_info")["records"]

    assert [(one["name"], one["state"]) for one in rows] == [
        ("main", "NotReady"),
        ("shop", "NotReady"),
        ("train", "Failed"),
    ]
    assert rows[2]["last_result"]["cause"] == "ExitCode"
    assert not any(request.writes for request in world.network.requests[sent:])


def test_a_jobs_own_secret_is_hidden_in_its_clusters_incident(world):
    manifest = job(seconds=300, groups={"a": 1}, runtimeEnvYAML=f"env_vars: {{DB_PASSWORD: {PASSWORD}}}")
    world.run("ray_job", definition=manifest, wait=False)
    (worker,) = world.pods(role="worker")
    world.network.pod_logs[worker.name] = f"started with {PASSWORD}\n"
    world.wait(10)
    world.lose(worker, is_evicted=True)
    world.wait(30)
    assert [one["log"] for one in incidents(world)] == ["started with ********"]


def test_a_worker_that_only_ray_knows_to_be_dead_is_an_incident(world, monkeypatch):
    world.run("ray_cluster", definition=cluster())
    world.wait(100)
    (worker,) = world.pods(role="worker")
    head = world.ray.head_of(worker)
    nodes = head._nodes
    monkeypatch.setattr(head, "_nodes", lambda: [node._replace(is_dead=node.pod == worker.name) for node in nodes()])
    status = {**worker["status"], "conditions": pod_status.unready(worker)["conditions"]}
    world.store.put("pods", {**worker, "status": status})
    world.wait(60)
    assert told(world) == [("NodeLost", *where(worker))]


def test_a_node_that_does_not_answer_about_its_kills_holds_up_no_repair(world, monkeypatch):
    def probes():
        return [one for one in world.network.requests if b"count_kills_on" in one.body]

    world.run("ray_cluster", definition=cluster(groups={"a": 2}))
    silent, lost = world.pods(role="worker")
    world.ray.head_of(silent).kill_process(silent.name, "signal")
    monkeypatch.setattr(Job, "finish", lambda *_: None)
    world.until(probes)
    world.lose(lost)
    world.until(lambda: len(world.pods(role="worker")) == 2, 2)
    world.wait(600)
    assert len(probes()) == 3


def test_a_pod_that_takes_anothers_place_unseen_counts_once(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 2}), keeper=False)
    for node in NODES:
        world.disruptions.cordon(node)
    world.run("ray_worker_group", cluster="main", name="a", replicas=3, wait=False)
    world.wait(10)
    world.lose(world.ready(role="worker")[0])
    world.disruptions.cordon(NODES[0], undo=True)
    world.wait(10)
    world.run("ray_worker_group", cluster="main", name="a", replicas=2)
    world.wait(36_000)
    assert row(world, "main")["cpu_hours"] == pytest.approx(30, abs=0.1)


def test_a_cron_jobs_result_is_stored_before_its_job_goes(world):
    world.run(
        "ray_cron_job", definition=cron_job("1 * * * *", exit_code=1, shutdownAfterJobFinishes=True), history_limit=0
    )
    world.kill(world.catch(sends("DELETE", f"/configmaps/{tick_job(1)}-rayjob"), after=True))
    world.wait(60)
    assert (world.records("rayjob"), row(world, "nightly")["last_result"]["cause"]) == ([], "ExitCode")


def test_a_cron_jobs_invalid_label_is_refused(world):
    manifest = cron_job()
    manifest["metadata"]["labels"] = {"team": "Machine Learning"}
    assert "metadata.labels.team" in world.failing("ray_cron_job", definition=manifest)["msg"]
