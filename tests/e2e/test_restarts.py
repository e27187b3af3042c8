"""A restart, a changed Secret, a new token and a bad image for the head, on real Ray."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import names, pods, uids, with_container
from tests.support.long_task import finish_task, start_long_tasks
from tests.support.manifests import ray_cluster
from tests.support.ray import exec_in_head, pod_that_runs_a_task
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended

ASK_WITH_TOKEN = """
import requests, sys
print(requests.get("http://localhost:8265/api/jobs/", headers={"Authorization": "Bearer " + sys.argv[1]}).status_code)
"""


def test_a_cluster_through_a_week_of_operations(run, server, kube):
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "app"}, "stringData": {"EDITION": "first"}})
    manifest = ray_cluster(image=server.image, rayVersion=server.ray_version)
    manifest = with_container(manifest, envFrom=[{"secretRef": {"name": "app"}}])
    run("ray_cluster", definition=manifest)

    (busy,), outcomes = start_long_tasks(kube, count=1)
    with ThreadPoolExecutor(1) as pool:
        restart = pool.submit(run, "ray_cluster", name="demo", state="restarted")
        eventually(
            lambda: '"accepted": true' in kube.get("pods", busy)["metadata"]["annotations"].get("rayops.k8s/drain", "")
        )
        finish_task(kube, busy)
        restart.result()
    (worker,) = names(pods(kube, "workers"))
    assert (outcomes.result(), worker != busy) == ([f"finished on {busy}"], True)

    kube.patch("secrets", "app", {"stringData": {"EDITION": "second"}})
    assert any(f"Pod {worker} started with" in warning for warning in run("ray_cluster", name="demo")["warnings"])
    run("ray_cluster", name="demo", restart_on_config_change=True)
    assert kube.exec(names(pods(kube, "workers"))[0], "printenv", "EDITION").strip() == "second"

    head, bad = uids(pods(kube, "headgroup")), with_container(manifest, "headgroup", image="registry.invalid/ray:1")
    assert (
        "image pull failed"
        in run.failing("ray_cluster", definition=bad, allow_head_restart=True, wait_timeout=60)["msg"]
    )
    assert uids(pods(kube, "headgroup")) == head

    old = base64.b64decode(kube.get("secrets", "demo")["data"]["auth_token"]).decode()
    run("ray_cluster", name="demo", rotate_token=True, allow_head_restart=True)
    assert exec_in_head(kube, "python", "-c", ASK_WITH_TOKEN, old).strip() == "403"
    assert "hello" in run("ray_job", name="job", cluster="demo", entrypoint="echo hello")["logs"]
    assert pod_that_runs_a_task(kube) in names(pods(kube, "workers"))
