"""The keeper's requests follow what changes, not how many jobs run."""

from collections import Counter

import pytest

from tests.support.keeper import running_keeper
from tests.support.keeper_load import jobs_on, keepers_requests
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.objects import ray_job
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def run(account):
    return ModuleRunner(kubeconfig=account("admin").kubeconfig)


def test_running_jobs_cost_the_api_server_nothing(run, server, kube, ray, audit, tmp_path):
    def await_polls(count):
        start = len(ray.requests)

        def have_come():
            polls = Counter(one.path for one in ray.requests[start:] if one.path.startswith("/api/jobs/"))
            return all(polls[f"/api/jobs/{job.id}"] >= count for job in ray.submissions)

        eventually(have_come)

    jobs_on(run, ["shared"], 2)
    run("ray_job", definition=ray_job(rayClusterSpec=ray_cluster()["spec"]), keeper=True, wait=False)
    with running_keeper(server, kube, tmp_path):
        await_polls(2)
        mark = audit.mark()
        await_polls(3)
        # Every few seconds it looks whether the CRD has been installed.
        assert [one.uri for one in keepers_requests(audit, mark) if one.resource != "rayclusters"] == []
