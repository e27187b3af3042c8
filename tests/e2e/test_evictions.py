"""Evictions and interrupted rollouts on real Ray. `tests/kind` drains real nodes."""

import time

import pytest

from tests.sandbox.image import OLDER_RAY, OLDEST_RAY, RAY_VERSION, WITH_DATA
from tests.support.clusters import (
    evict,
    is_ready,
    names,
    pods,
    stored,
    uids,
    with_container,
    with_default_grace,
)
from tests.support.load import Load, versioned_service
from tests.support.long_task import finish_task, start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.ray import run_driver
from tests.support.services import selected_cluster
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended

WHERE_TASKS_RUN = """
    import os
    task = ray.remote(num_cpus=0.1, scheduling_strategy="SPREAD")(lambda: os.environ["RAY_CLOUD_INSTANCE_ID"])
    result = sorted(set(ray.get([task.remote() for _ in range(20)], timeout=90)))
"""


def cluster(server, version=RAY_VERSION, workers=2):
    manifest = ray_cluster(image=server.image_for(version), groups={"workers": workers})
    manifest["spec"] |= {} if version == OLDEST_RAY else {"authOptions": {}}
    manifest["spec"]["rayVersion"] = version.removesuffix(WITH_DATA)
    return with_default_grace(manifest)


def await_gone(kube, pod, timeout=60):
    eventually(lambda: not kube.get("pods", pod), timeout=timeout)


@pytest.mark.parametrize("version", [RAY_VERSION, OLDER_RAY, OLDEST_RAY])
def test_with_no_keeper_an_evicted_worker_finishes_its_task_and_takes_no_other(run, server, kube, version):
    # As many manifests have it.
    stop = {"preStop": {"exec": {"command": ["/bin/sh", "-c", "ray stop"]}}}
    manifest = with_container(cluster(server, version), lifecycle=stop)
    manifest["spec"]["workerGroupSpecs"][0]["rayStartParams"]["num-cpus"] = "2"
    result = run("ray_cluster", definition=manifest)
    assert f"with Ray {version} and Python 3." in "".join(result["access"]["instructions"])
    (busy,), outcome = start_long_tasks(kube, seconds=75)
    (idle,) = set(names(pods(kube, "workers"))) - {busy}

    assert evict(kube, busy)
    time.sleep(15)
    assert run_driver(kube, WHERE_TASKS_RUN) == [idle]
    assert evict(kube, idle)
    await_gone(kube, idle, timeout=30)

    assert outcome.result() == [f"finished on {busy}"]
    await_gone(kube, busy, timeout=30)


def test_a_teardown_waits_for_no_work_even_on_a_worker_that_is_being_evicted(run, server, kube, version):
    run("ray_cluster", definition=cluster(server, version))
    (busy, _), _ = start_long_tasks(kube, count=2)
    assert evict(kube, busy)

    run("ray_cluster", name="demo", state="absent", wait_timeout=30)

    assert kube.list("pods") == []


def test_by_default_a_worker_returns_and_a_killed_rollout_ends_with_no_lost_task(run, playbook, account, server, kube):
    manifest, admin = cluster(server), account("admin").kubeconfig
    run("ray_cluster", definition=manifest, kubeconfig=admin)
    lost = names(pods(kube, "workers"))[0]
    kube.delete("pods", lost)
    eventually(lambda: len(set(names(filter(is_ready, pods(kube, "workers")))) - {lost}) == 2, timeout=120)
    await_gone(kube, lost)

    busy, outcome = start_long_tasks(kube, count=2)
    old, rolled = uids(pods(kube, "workers")), with_container(manifest, env=[{"name": "EDITION", "value": "2"}])
    running = playbook.start([{"rayops.k8s.ray_cluster": {"definition": rolled}}])
    eventually(lambda: "1 draining" in running.output, timeout=120)
    running.kill()

    for _ in busy:
        marked = eventually(lambda: [pod for pod in pods(kube, "workers") if "true" in drain_mark(pod)], timeout=120)
        (draining,) = names(marked)
        finish_task(kube, draining)
        await_gone(kube, draining, timeout=120)

    assert outcome.result() == [f"finished on {name}" for name in busy]
    eventually(lambda: stored(kube, "state")["operations"]["whole"]["phase"] == "done", timeout=120)
    assert (old & uids(pods(kube)), len(list(filter(is_ready, pods(kube, "workers"))))) == (set(), 2)


def drain_mark(pod):
    return pod["metadata"]["annotations"].get("rayops.k8s/drain", "")


def test_a_worker_that_holds_only_what_ray_data_left_goes_at_once(run, server, kube):
    run("ray_cluster", definition=cluster(server, RAY_VERSION + WITH_DATA, workers=1))
    (worker,) = names(pods(kube, "workers"))
    kube.exec(
        worker,
        "python",
        "-c",
        "import ray; ray.data.range(2, override_num_blocks=1).map(lambda row: row).take_all()",
        timeout=180,
    )
    assert "datasets_stats_actor" in run_driver(kube, "result = str(ray.util.list_named_actors(True))")

    assert evict(kube, worker)
    await_gone(kube, worker)


def test_a_services_workers_are_evicted_one_at_a_time_and_no_request_is_lost(run, account, server, kube):
    code, service = versioned_service(server.image, "1", workers=2)
    run("ray_service", definition=[code, with_default_grace(service)], kubeconfig=account("admin").kubeconfig)
    load = Load(kube, server.image)
    first, second = names(pods(kube, "workers", selected_cluster(kube)))
    eventually(lambda: kube.list("poddisruptionbudgets")[0]["status"]["disruptionsAllowed"] == 1)

    assert evict(kube, first)
    assert not evict(kube, second)
    eventually(lambda: evict(kube, second), timeout=240, interval=2)
    await_gone(kube, second, timeout=240)

    load.await_only("1")
    assert load.failed() == []


def test_protect_from_drain_holds_the_head_and_a_busy_worker_until_the_work_is_done(run, account, server, kube):
    run("ray_cluster", definition=cluster(server), protect_from_drain=True, kubeconfig=account("admin").kubeconfig)

    def evictable():
        return {name for name in names(pods(kube)) if evict(kube, name, dry_run=True)}

    (busy,), outcome = start_long_tasks(kube)
    eventually(lambda: evictable() == set(names(pods(kube, "workers"))) - {busy})

    finish_task(kube, busy)
    assert outcome.result() == [f"finished on {busy}"]
    eventually(lambda: len(evictable()) == 3)
