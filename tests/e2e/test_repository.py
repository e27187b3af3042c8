"""A folder of manifests on real Ray."""

import pytest
import yaml

from tests.support.clusters import pods, uids
from tests.support.cron_jobs import miss_a_tick
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job
from tests.support.ray import pod_that_runs_a_task
from tests.support.services import await_answer, example_service, start_client
from tests.support.waiting import eventually


@pytest.mark.extended
def test_a_folder_comes_up_and_stays_and_a_file_takes_only_its_own(server, playbook, account, kube, audit, tmp_path):
    image = server.image_for("2.61.0")
    files = {
        "cluster": [ray_cluster(image=image, rayVersion="2.61.0")],
        "service": example_service(image),
        "cron": [ray_cron_job("@yearly", clusterSelector={"ray.io/cluster": "demo"})],
    }
    for name, documents in files.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(documents))
    variables = {"ray_src": tmp_path, "ray_set": "ml", "ray_prune": True, "ray_kubeconfig": account("admin").kubeconfig}

    playbook("apply_ray", **variables)
    mark = audit.mark()
    assert playbook("apply_ray", **variables).changed == 0
    assert [write for write in audit.writes(since=mark) if "rayops-keeper" not in write.user] == []
    start_client(kube, image)
    await_answer(kube, "Hello")
    before = uids(pods(kube))

    (tmp_path / "service.yaml").unlink()
    assert "RayService greeter stops serving" in playbook("apply_ray", check_rc=False, **variables).output
    playbook("apply_ray", ray_force=True, **variables)
    assert uids(kube.list("pods", "ray.io/node-type")) == before
    assert [kube.get("configmaps", name) for name in ("greeter-code", "greeter-rayservice")] == [None, None]
    assert pod_that_runs_a_task(kube).startswith("demo-workers")
    miss_a_tick(kube, 3)
    eventually(lambda: kube.list("configmaps", "rayops.k8s/record=rayjob,rayops.k8s/state=Succeeded"), timeout=120)
