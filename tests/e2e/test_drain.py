"""Drains that nobody saw to their end, on real Ray. The tests share one cluster of each version."""

from types import SimpleNamespace

import pytest

from tests.support.accounts import create_account
from tests.support.clusters import is_ready, names, pods, summary, uids, with_container
from tests.support.kube import Kube
from tests.support.long_task import finish_task, start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace
from tests.support.ray import exec_in_head, run_driver
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def shared(server, version, tmp_path_factory):
    with fresh_namespace(server) as name:
        kube = Kube(server, name)
        editor = create_account(server, kube, "edit", tmp_path_factory.mktemp("accounts"))
        manifest = ray_cluster(
            image=server.image_for(version), groups={"workers": 2}, rayVersion=version, authOptions={}
        )
        # Turns unready within seconds of losing its raylet, where the default probe would take most of a minute.
        probe = {
            "httpGet": {"path": "/api/local_raylet_healthz", "port": 52365},
            "periodSeconds": 1,
            "timeoutSeconds": 3,
        }
        yield SimpleNamespace(name=name, editor=editor, manifest=with_container(manifest, readinessProbe=probe))
    eventually(lambda: not kube.list("pods"), timeout=120)


@pytest.fixture
def namespace(shared):
    return shared.name


@pytest.fixture
def editor(shared):
    return shared.editor


@pytest.fixture(autouse=True)
def _two_workers(run, shared):
    run("ray_cluster", definition=shared.manifest)


def test_a_run_killed_in_a_drain_is_finished_by_the_next(run, playbook, kube):
    (busy,), outcome = start_long_tasks(kube)
    running = playbook.start([{"rayops.k8s.ray_worker_group": {"cluster": "demo", "workers_to_delete": [busy]}}])
    eventually(lambda: "1 draining" in running.output, timeout=120)
    running.kill()

    finish_task(kube, busy)
    run("ray_cluster", name="demo")

    assert outcome.result() == [f"finished on {busy}"]
    assert busy not in names(pods(kube, "workers"))
    assert len(pods(kube, "workers")) == 1


def test_a_drained_pod_that_nobody_deleted_is_replaced(run, kube):
    drained, other = pods(kube, "workers")
    nodes = run_driver(kube, 'result = {n["NodeManagerHostname"]: n["NodeID"] for n in ray.nodes() if n["Alive"]}')
    reason = ["--reason", "DRAIN_NODE_REASON_PREEMPTION", "--reason-message", "by hand"]
    exec_in_head(kube, "ray", "drain-node", "--node-id", nodes[drained["metadata"]["name"]], *reason)
    eventually(lambda: not is_ready(pods(kube, "workers")[0]), timeout=90)

    result = run("ray_cluster", name="demo", wait_timeout=120)

    assert summary(result)["delete", "Pod", "workers", "ray node dead"] == 1
    assert uids([drained, other]) & uids(pods(kube)) == uids([other])
