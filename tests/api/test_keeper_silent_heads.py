"""Heads that have stopped answering hold up nothing else that the keeper does."""

import pytest

from tests.support.keeper import running_keeper
from tests.support.keeper_load import jobs_on, lose_a_worker
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.waiting import eventually


@pytest.mark.extended
@pytest.mark.parametrize(("heads", "jobs_each"), [(1, 16), pytest.param(12, 1, marks=pytest.mark.extended)])
def test_a_lost_worker_is_replaced_before_any_request_is_given_up(
    server, kube, ray, account, tmp_path, heads, jobs_each
):
    run, silent = ModuleRunner(kubeconfig=account("admin").kubeconfig), [f"silent-{number}" for number in range(heads)]
    run("ray_cluster", definition=ray_cluster(), keeper=True, wait=False)
    jobs_on(run, silent, jobs_each)
    ray.silent.update(silent)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: len(ray.unanswered) >= min(4 * heads, 8))
        lose_a_worker(kube)
        # The keeper tries the API server's proxy as soon as a request to the head's address has timed out.
        assert "proxy" not in {route for _, route in ray.unanswered}
        eventually(lambda: {cluster for cluster, _ in ray.unanswered} == set(silent))
        assert max(ray.unanswered.count((cluster, "direct")) for cluster in silent) <= 4

        for job in ray.submissions:
            job.finish(f"log of {job.id}\n")
        ray.silent.clear()
        eventually(lambda: not kube.list("configmaps", "rayops.k8s/assignment"))
    logs = [record["data"]["logs"] for record in kube.list("configmaps", "rayops.k8s/record=rayjob")]
    assert sorted(logs) == sorted(job.log for job in ray.submissions)
