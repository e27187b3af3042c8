"""No dashboard is exposed without a token, unless the manifest says so."""

import pytest

from tests.support.clusters import pods, uids, with_group
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.release import run_released
from tests.support.services import cluster_names, edited, example_service

BACKEND = {"service": {"name": "demo-head-svc", "port": {"number": 8265}}}
INGRESS = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "ui"}}
SELECTOR = {"ray.io/cluster": "demo", "ray.io/node-type": "head"}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "ui"}}
#: The head's fields, and the file's other documents.
EXPOSURES = {
    "enableIngress": ({"enableIngress": True}, []),
    "serviceType": ({"serviceType": "LoadBalancer"}, []),
    "headService": ({"headService": {"spec": {"type": "NodePort"}}}, []),
    "Ingress ui": ({}, [{**INGRESS, "spec": {"defaultBackend": BACKEND}}]),
    "Service ui": ({}, [{**SERVICE, "spec": {"type": "NodePort", "selector": SELECTOR, "ports": [{"port": 8265}]}}]),
}


def exposed(version, by="enableIngress", **fields):
    head, others = EXPOSURES[by]
    return [*others, with_group(ray_cluster(image=f"rayproject/ray:{version}", **fields), "headgroup", **head)]


def modes(kube, cluster="demo"):
    variables = (pod["spec"]["containers"][0]["env"] for pod in pods(kube, cluster=cluster))
    return {next((one["value"] for one in env if one["name"] == "RAY_AUTH_MODE"), None) for env in variables}


@pytest.mark.parametrize("by", EXPOSURES)
def test_the_token_is_on_where_ray_has_it_and_otherwise_it_takes_an_opt_out(run, kube, kubelet, audit, by):
    message = run.failing("ray_cluster", definition=exposed("2.46.0", by))["msg"]
    assert (by in message, "mode: disabled" in message, audit.writes()) == (True, True, [])
    opted_out = run("ray_cluster", definition=exposed("2.46.0", by, authOptions={"mode": "disabled"}), check=True)
    assert opted_out["warnings"] == []

    assert run("ray_cluster", definition=exposed("2.52.1", by))["warnings"] == []
    assert modes(kube) == {"token"}
    assert not run("ray_cluster", definition=exposed("2.52.1", by))["changed"]


def test_a_cluster_that_is_not_exposed_keeps_rays_default_and_cannot_be_opened_later(run, kube, kubelet):
    result = run("ray_cluster", definition=ray_cluster(image="rayproject/ray:2.52.1"))
    assert (modes(kube), "token" in " ".join(result["access"]["instructions"])) == ({None}, False)
    assert "mode: token" in run.failing("ray_head_service", cluster="demo", type="LoadBalancer")["msg"]
    assert "Ingress ui" in run.failing("ray_cluster", definition=exposed("2.52.1", "Ingress ui"))["msg"]


@pytest.mark.parametrize(("version", "by"), [("2.46.0", "serviceType"), ("2.52.1", "Ingress ui")])
def test_one_that_runs_open_is_told_so_and_not_restarted(run, kube, kubelet, editor, second_release, version, by):
    where = {"kubeconfig": editor.kubeconfig, "namespace": kube.namespace}
    assert run_released(second_release, "ray_cluster", definition=exposed(version, by), **where)["changed"]
    before = uids(pods(kube))
    for _ in range(2):
        (warning,) = run("ray_cluster", definition=exposed(version, by))["warnings"]
        assert "lets anyone who reaches the dashboard run code" in warning
    assert run("ray_cluster", definition=ray_cluster(image=f"rayproject/ray:{version}"))["warnings"] == []
    assert uids(pods(kube)) == before


def test_a_job_and_a_service_are_held_to_the_same(run, kube, ray):
    old_job = ray_job(rayClusterSpec=exposed("2.46.0")[0]["spec"])
    assert "asks for no token" in run.failing("ray_job", definition=old_job)["msg"]
    any_head = {"type": "LoadBalancer", "selector": {"ray.io/node-type": "head"}, "ports": [{"port": 10001}]}
    old_job = [{**SERVICE, "spec": any_head}, ray_job(rayClusterSpec=ray_cluster(image="ray:2.46.0")["spec"])]
    assert "Service ui: would let anyone" in run.failing("ray_job", definition=old_job)["msg"]

    code, service = example_service("rayproject/ray:2.52.1")
    service = edited(service, {"rayClusterConfig.rayVersion": "2.52.1"})
    del service["spec"]["rayClusterConfig"]["authOptions"]
    opened = edited(service, {"rayClusterConfig.headGroupSpec.headService.spec.type": "LoadBalancer"})
    run("ray_service", definition=[code, edited(service, {"rayClusterConfig.headGroupSpec.serviceType": "NodePort"})])
    assert modes(kube, *cluster_names(kube)) == {None}
    assert "asks for no token" in run.failing("ray_service", definition=opened)["msg"]

    run("ray_service", name="greeter", state="absent")
    run("ray_service", definition=opened)
    assert modes(kube, *cluster_names(kube)) == {"token"}
    assert not run("ray_service", definition=opened)["changed"]
