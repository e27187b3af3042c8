"""What is said of the cluster inside another kind is said once, under the path that it has in the file."""

import pytest

from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.services import edited, example_service

UNUSED = {"idleTimeoutSeconds": 60}
CLUSTER = ray_cluster(autoscalerOptions=UNUSED)["spec"]
WORKERS_GO = {outcome: {"policy": "DeleteWorkers"} for outcome in ("onSuccess", "onFailure")}
KINDS = {
    "ray_job": (ray_job(rayClusterSpec=CLUSTER, deletionStrategy=WORKERS_GO), "spec.rayClusterSpec"),
    "ray_cron_job": (ray_cron_job(rayClusterSpec=CLUSTER), "spec.jobTemplate.rayClusterSpec"),
    "ray_service": (
        edited(example_service()[1], {"rayClusterConfig.autoscalerOptions": UNUSED}),
        "spec.rayClusterConfig",
    ),
}


@pytest.mark.parametrize("module", KINDS)
def test_a_warning_comes_once(run, ray, account, module):
    (manifest, path), ray.on_submit = KINDS[module], lambda job: job.finish()
    options = {"definition": manifest, "kubeconfig": account("admin").kubeconfig, "wait": module == "ray_job"}
    for check in (True, False):
        warnings = run(module, check=check, **options)["warnings"]
        assert [line.partition(":")[0] for line in warnings if "autoscalerOptions" in line] == [
            f"{path}.autoscalerOptions"
        ]
        assert len({line.partition(": ")[2] for line in warnings}) == len(warnings)
