"""One part's trouble stays there, and what cannot work is named."""

import copy
import json

import pytest

from tests.api.test_raycluster_record import CRDS
from tests.support import pod_status
from tests.support.clusters import (
    condition,
    group_of,
    is_ready,
    names,
    pods,
    stored,
    summary,
    uids,
    with_container,
    with_group,
)
from tests.support.keeper import event_reasons, running_keeper
from tests.support.kubelet import NODE_NAME
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import cluster_names, edited, example_service, selected_cluster
from tests.support.waiting import eventually

GPU = {"requests": {"cpu": "50m", "memory": "256Mi"}, "limits": {"nvidia.com/gpu": "1"}}


@pytest.fixture
def editor(account):
    return account("admin")


@pytest.fixture
def deploy(run, kube):
    """The keeper's Pod never starts here, so a run that has it must not wait for that."""

    def with_the_keeper_ready(manifest, **options):
        run("ray_cluster", definition=manifest, wait=False, **options)
        generation = kube.get("deployments", "rayops-keeper")["metadata"]["generation"]
        counts = dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas", "availableReplicas"), 1)
        kube.patch("deployments", "rayops-keeper", {"status": {**counts, "observedGeneration": generation}}, "status")
        return run("ray_cluster", definition=manifest, **options)

    return with_the_keeper_ready


def autoscaled(**groups):
    return ray_cluster(groups=groups, enableInTreeAutoscaling=True)


def ask_as_the_autoscaler(kube, group, replicas):
    manifest = stored(kube, "manifest")
    group_of(manifest, group)["replicas"] = replicas
    kube.patch("configmaps", "demo-raycluster", {"data": {"manifest": json.dumps(manifest)}})


def room_for(kube, count):
    """Only so many workers find a node."""

    def status_for(pod):
        workers = kube.list("pods", "ray.io/node-type=worker")
        placed = [one for one in workers if one["spec"].get("nodeName") and "deletionTimestamp" not in one["metadata"]]
        is_worker = pod["metadata"]["labels"].get("ray.io/node-type") == "worker"
        return pod_status.unschedulable(pod) if is_worker and len(placed) >= count else None

    return status_for


@pytest.mark.slow
def test_a_group_that_is_over_its_quota_holds_up_no_other(run, deploy, server, kube, ray, tmp_path):
    quota = {"hard": {"requests.nvidia.com/gpu": "1"}}
    kube.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus"}, "spec": quota})
    eventually(lambda: kube.get("resourcequotas", "gpus").get("status", {}).get("used"))
    manifest = with_group(with_container(autoscaled(gpu=0, cpu=1), "gpu", resources=GPU), "cpu", minReplicas=1)
    deploy(manifest)
    ask_as_the_autoscaler(kube, "gpu", 30)

    with running_keeper(server, kube, tmp_path):
        eventually(lambda: "UpkeepFailed" in event_reasons(kube))
        for group in ("cpu", "headgroup"):
            lost = pods(kube, group)
            kube.delete("pods", names(lost)[0], grace=0)
            eventually(lambda group=group, lost=lost: uids(pods(kube, group)) - uids(lost), timeout=30)
        assert "exceeded quota" in condition(stored(kube, "status"), "ReplicaFailure")["message"]

    result = run("ray_cluster", definition=manifest)
    assert not result["changed"]
    assert [("1 of 30 replicas" in one, "exceeded quota" in one) for one in result["warnings"]] == [(True, True)]


def test_a_job_starts_on_its_minimum(run, kube, kubelet, ray):
    kubelet.status_for = room_for(kube, 2)
    spec = with_group(autoscaled(workers=3), minReplicas=1, maxReplicas=4)["spec"]
    run("ray_job", definition=ray_job(rayClusterSpec=spec), wait=False, cluster_timeout=45)
    assert len(ray.submissions) == 1


def test_workers_that_only_the_autoscaler_wants_fail_neither_a_deploy_nor_a_rollout(run, deploy, kube, kubelet, ray):
    kubelet.status_for = room_for(kube, 2)
    manifest = with_group(autoscaled(workers=3), minReplicas=1)
    assert "2 of 3 replicas" in deploy(manifest, wait_timeout=10)["warnings"][0]
    before = uids(pods(kube, "workers"))

    run("ray_cluster", definition=with_container(manifest, env=[{"name": "EDITION", "value": "2"}]), wait_timeout=10)
    assert (before & uids(pods(kube)), sum(map(is_ready, pods(kube, "workers")))) == (set(), 2)

    # A template that finds no node at all costs one batch, however often it is tried.
    kubelet.status_for = room_for(kube, 0)
    for _ in range(2):
        run.failing("ray_cluster", definition=with_container(manifest, resources=GPU), wait_timeout=2)
        assert sum(map(is_ready, pods(kube, "workers"))) == 1


def with_sidecars(manifest):
    manifest = copy.deepcopy(manifest)
    for group in ("headgroup", "workers"):
        group_of(manifest, group)["template"]["spec"]["containers"].append({"name": "shipper", "image": "shipper:1"})
    return manifest


def end_sidecar(kube, kubelet, group):
    (pod,) = pods(kube, group)
    kubelet.set_status(pod["metadata"]["name"], pod_status.sidecar_ended(pod))
    return uids([pod])


@pytest.mark.parametrize("group", ["headgroup", "workers"])
def test_the_keeper_replaces_a_pod_whose_sidecar_has_ended_where_that_loses_nothing(
    deploy, server, kube, kubelet, ray, tmp_path, group
):
    deploy(with_sidecars(autoscaled(workers=1)))
    with running_keeper(server, kube, tmp_path):
        old = end_sidecar(kube, kubelet, group)
        eventually(lambda: uids(filter(is_ready, pods(kube, group))) - old, timeout=30)


def test_ray_stays_usable_beside_an_ended_sidecar_until_a_run_heals_it(
    run, deploy, server, kube, kubelet, ray, tmp_path
):
    manifest = with_sidecars(autoscaled(workers=1))
    deploy(manifest)
    head, worker = end_sidecar(kube, kubelet, "headgroup"), end_sidecar(kube, kubelet, "workers")

    run("ray_job", name="train", cluster="demo", entrypoint="true", wait=False)
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: "UpkeepFailed" in event_reasons(kube))
    assert (len(ray.submissions), uids(pods(kube))) == (1, head | worker)

    result = run("ray_cluster", definition=manifest)
    assert summary(result)["drain", "Pod", "workers", "sidecar ended"] == 1
    assert (uids(pods(kube)) & (head | worker), "allow_head_restart" in result["warnings"][0]) == (head, True)
    assert condition(result["cluster"]["status"], "HeadPodReady")["reason"] == "SidecarEnded"

    assert run("ray_cluster", definition=manifest, allow_head_restart=True)["cluster"]["status"]["state"] == "ready"
    assert not uids(pods(kube)) & head


def test_a_service_whose_head_has_lost_a_sidecar_moves_to_a_new_cluster(run, kube, kubelet, ray):
    code, service = example_service(rayClusterDeletionDelaySeconds=0)
    head = "rayClusterConfig.headGroupSpec.template.spec"
    service = edited(
        service, {f"{head}.containers.1": {"name": "shipper", "image": "a"}, f"{head}.restartPolicy": "Never"}
    )
    run("ray_service", definition=[code, service])
    (old,) = cluster_names(kube)
    (pod,) = pods(kube, "headgroup", old)
    kubelet.set_status(pod["metadata"]["name"], pod_status.sidecar_ended(pod))
    run("ray_service", definition=service, wait_timeout=20)
    assert cluster_names(kube) == {selected_cluster(kube)} != {old}


def test_a_sidecar_that_always_ends_fails_the_run_and_is_named(run, kube, kubelet, ray):
    kubelet.status_for = lambda pod: pod_status.sidecar_ended(pod, 0) if "worker" in pod["metadata"]["name"] else None
    manifest = with_sidecars(ray_cluster())
    group_of(manifest)["template"]["spec"]["restartPolicy"] = "Never"
    message = run.failing("ray_cluster", definition=manifest, wait_timeout=20)["msg"]
    assert ("cannot become Ready" in message, "container shipper ended" in message) == (True, True)


@pytest.mark.parametrize(
    ("budget", "selector", "warns"),
    [
        ({"maxUnavailable": 1}, {"matchLabels": {"ray.io/cluster": "demo"}}, True),
        ({"minAvailable": "50%"}, {"matchExpressions": [{"key": "ray.io/group", "operator": "Exists"}]}, True),
        ({"maxUnavailable": 1}, {}, True),
        ({"minAvailable": 1}, {"matchLabels": {"ray.io/cluster": "demo"}}, False),
        ({"maxUnavailable": 1}, {"matchLabels": {"app": "redis"}}, False),
    ],
)
def test_a_budget_in_the_file_that_can_allow_no_eviction_is_named(run, budget, selector, warns):
    own = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "mine"}}
    result = run(
        "ray_cluster", definition=[{**own, "spec": {**budget, "selector": selector}}, ray_cluster()], check=True
    )
    assert ["pod_disruption_budget" in warning for warning in result["warnings"]] == [True] * warns


@pytest.fixture
def karpenter(kube):
    """Only its API, which is how a namespace can tell."""
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": "karpenter.sh", "scope": "Cluster", "names": {"kind": "NodePool", "plural": "nodepools"}}
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    kube.create({**crd, "metadata": {"name": "nodepools.karpenter.sh"}, "spec": {**spec, "versions": [version]}})
    eventually(lambda: "nodepools" in kube.kubectl("api-resources", "--api-group=karpenter.sh"))
    yield
    kube.delete(CRDS, "nodepools.karpenter.sh")
    eventually(lambda: "nodepools" not in kube.kubectl("api-resources", "--api-group=karpenter.sh"))


def test_under_karpenter_an_evacuation_requires_nothing_that_stops_new_nodes(run, kube, ray, karpenter):
    run("ray_cluster", definition=ray_cluster())
    result = run("ray_evacuate", nodes=["gpu-7"])
    run("ray_worker_group", cluster="demo", replicas=2)
    assert "affinity" not in pods(kube, "workers")[1]["spec"]
    assert "only a cordon" in result["warnings"][0]
    assert f"kubectl cordon {NODE_NAME}" in run.failing("ray_evacuate", nodes=[NODE_NAME])["msg"]


def test_the_artifacts_url_has_the_port_that_leads_to_serve(playbook, kube, ray, tmp_path):
    code, service = example_service()
    ports = [{"name": "http", "containerPort": 9090}]
    service = edited(
        service,
        {
            "serveConfigV2.http_options": {"port": 9090},
            "serveService.spec.ports": [{"name": "web", "port": 80, "targetPort": 9090}],
            "rayClusterConfig.headGroupSpec.template.spec.containers.0.ports": ports,
        },
    )
    result = playbook(
        "deploy_rayservice", rayservice_definition=[code, service], env={"ANSIBLE_SHOW_CUSTOM_STATS": "true"}
    )
    assert f'"url": "http://greeter-serve-svc.{kube.namespace}.svc:80"' in result.output
