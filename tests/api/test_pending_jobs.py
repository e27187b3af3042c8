"""A job that waits for resources takes no stop from Ray."""

import pytest

from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job

TOO_BIG = {"clusterSelector": {"ray.io/cluster": "demo"}, "entrypointNumGpus": 4}
WAITED = "has waited for a node with free resources (entrypointNumGpus: 4)"


@pytest.fixture(autouse=True)
def _cluster(run, ray):
    run("ray_cluster", definition=ray_cluster(groups={}))


def test_a_deadline_ends_it_and_says_what_it_waited_for(run, ray):
    result = run.failing("ray_job", definition=ray_job(preRunningDeadlineSeconds=2, **TOO_BIG), wait_timeout=20)
    assert f"preRunningDeadlineSeconds (2 s). It has not started, and {WAITED}" in result["msg"]
    assert (result["job"]["status"]["reason"], ray.job().status) == ("PreRunningDeadlineExceeded", "FAILED")


def test_a_removal_ends_it(run, kube, ray):
    assert WAITED in run.failing("ray_job", definition=ray_job(**TOO_BIG), wait_timeout=1)["msg"]
    assert WAITED in run("ray_job", name="job", state="absent")["notes"][0]
    assert (ray.job().status, kube.get("configmaps", "job-rayjob")) == ("FAILED", None)
