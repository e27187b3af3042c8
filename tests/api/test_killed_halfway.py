"""A run that is killed after some of its writes is finished by its playbook."""

import pytest

from tests.support.clusters import container_of, pods, shorten_leases
from tests.support.faulty_runs import killed_after
from tests.support.kubelet import NODE_NAME
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job
from tests.support.services import cluster_names, edited, example_service, selected_cluster

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray")]


@pytest.mark.parametrize("writes", [pytest.param(2, marks=pytest.mark.extended), 6])
def test_an_evacuation(run, playbook, kube, ray, proxy, through, writes):
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}))
    assert killed_after(writes, proxy, "ray_evacuate", nodes=[NODE_NAME], **through) is None
    shorten_leases(kube)
    playbook("evacuate_nodes", raycluster_nodes=NODE_NAME)
    assert [pod["spec"]["nodeName"] for pod in pods(kube, "workers")] == ["elsewhere"] * 2
    assert len({drain.pod for drain in ray.drains if drain.accepted}) == 2


@pytest.mark.extended
@pytest.mark.parametrize("writes", [pytest.param(2, marks=pytest.mark.extended), 8])
def test_a_services_rollback(run, playbook, kube, proxy, through, writes):
    service = example_service(rayClusterDeletionDelaySeconds=0)[1]
    image = "rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.image"
    for definition in (service, edited(service, {image: "ray:next"})):
        run("ray_service", definition=definition)
    assert killed_after(writes, proxy, "ray_service", name="greeter", revision="previous", **through) is None
    shorten_leases(kube)
    playbook("rollback_rayservice", rayservice_name="greeter")
    (worker,) = pods(kube, "workers", selected_cluster(kube))
    first = container_of({"spec": service["spec"]["rayClusterConfig"]})["image"]
    assert (worker["spec"]["containers"][0]["image"], cluster_names(kube)) == (first, {selected_cluster(kube)})
    assert len(run("ray_service_info")["services"][0]["history"]) == 3


def test_a_schedule(run, kube, account, proxy, through):
    options = {**through, "api_key": account("admin").token, "wait": False}
    options["definition"] = ray_cron_job(rayClusterSpec=ray_cluster()["spec"])
    assert killed_after(3, proxy, "ray_cron_job", **options) is None
    assert kube.list("deployments") == []
    assert [run("ray_cron_job", **options)["changed"] for _ in range(2)] == [True, False]
    assert len(kube.list("deployments")) == 1
