"""A service's Gateway and HTTPRoute, against Gateway API's own CRDs. No Gateway controller runs."""

import pytest
import yaml

from tests.sandbox.peers import gateway_crds
from tests.support.clusters import summary
from tests.support.keeper import running_keeper
from tests.support.kube import Kube
from tests.support.services import cluster_names, edited, example_service, selected_cluster
from tests.support.waiting import eventually

GROUP, RBAC = "gateway.networking.k8s.io", "rbac.authorization.k8s.io"
OPTIONS = {"maxSurgePercent": 100, "stepSizePercent": 30, "intervalSeconds": 0, "gatewayClassName": "example"}
STRATEGY = {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": OPTIONS}
SERVICE = example_service(rayClusterDeletionDelaySeconds=0, upgradeStrategy=STRATEGY)[1]
NEXT = edited(SERVICE, {"rayClusterConfig.workerGroupSpecs.0.template.spec.containers.0.image": "rayproject/ray:next"})


@pytest.fixture(scope="module", autouse=True)
def gateway_api(server):
    kube = Kube(server, "default")
    for plural in ("gatewayclasses", "gateways", "httproutes"):
        kube.create(yaml.safe_load((gateway_crds() / f"{GROUP}_{plural}.yaml").read_text()))
        kube.kubectl("wait", "--for=condition=Established", f"crd/{plural}.{GROUP}")
    head = {"apiVersion": f"{GROUP}/v1", "kind": "GatewayClass", "metadata": {"name": "example"}}
    eventually(lambda: f"{GROUP}/v1" in str(kube.request("GET", "/apis")))
    kube.request("POST", f"/apis/{GROUP}/v1/gatewayclasses", {**head, "spec": {"controllerName": "example.org/none"}})


@pytest.fixture
def router(kube, account):
    """An administrator of the namespace who may also write its routes."""
    admin = account("admin")
    kube.kubectl("create", "role", "routes", "--verb=*", f"--resource=gateways.{GROUP},httproutes.{GROUP}")
    kube.kubectl("create", "rolebinding", "routes", "--role=routes", f"--user={admin.user}")
    eventually(lambda: "httproutes" in kube.kubectl("auth", "can-i", "--list", f"--as={admin.user}"))
    return {"kubeconfig": admin.kubeconfig}


def weights(kube):
    (rule,) = kube.get("httproutes", "greeter-httproute")["spec"]["rules"]
    return {backend["name"].removesuffix("-serve-svc"): backend["weight"] for backend in rule["backendRefs"]}


def services(kube):
    return {name for one in kube.list("services") if (name := one["metadata"]["name"]).endswith("-serve-svc")}


def test_the_routes_weights_follow_the_steps(run, server, ray, kube, router, tmp_path):
    run("ray_service", definition=SERVICE, **router)
    old = selected_cluster(kube)
    assert kube.get("gateways", "greeter-gateway")["spec"]["gatewayClassName"] == "example"
    assert weights(kube) == {"greeter": 100}
    assert not run("ray_service", definition=SERVICE, **router)["changed"]

    for decision in ("aborted", "promoted"):
        foreseen = run("ray_service", definition=NEXT, canary={"pause": True}, check=True, **router)
        assert summary(run("ray_service", definition=NEXT, canary={"pause": True}, **router)) == summary(foreseen)
        (new,) = cluster_names(kube) - {old}
        assert weights(kube) == {old: 70, new: 30}
        assert [selected_cluster(kube, f"{name}-serve-svc") for name in (old, new)] == [old, new]
        assert not run("ray_service", name="greeter", **router)["changed"]
        run("ray_service", name="greeter", state=decision, **router)
        assert (weights(kube), services(kube)) == ({"greeter": 100}, {"greeter-serve-svc"})

    run("ray_service", definition=SERVICE, keeper=True, wait=False, **router)
    assert weights(kube)[new] == 70
    with running_keeper(server, kube, tmp_path):
        eventually(lambda: new not in cluster_names(kube), timeout=120)
    assert weights(kube) == {"greeter": 100}

    run("ray_service", name="greeter", state="absent", **router)
    assert kube.list("gateways") == kube.list("httproutes") == []


def test_without_the_right_or_the_class_the_serve_service_splits_the_traffic(run, server, ray, kube, router):
    assert "may not manage Gateways" in "".join(run("ray_service", definition=SERVICE)["notes"])
    other = edited(SERVICE, {"upgradeStrategy.clusterUpgradeOptions.gatewayClassName": "other"})
    assert "no GatewayClass other" in run("ray_service", definition=other, kubeconfig=server.kubeconfig)["notes"][0]
    assert kube.list("httproutes") == []

    run("ray_service", definition=SERVICE, **router)
    assert run("ray_service", definition=NEXT, canary={"pause": True})["release"]["state"] == "paused"
    assert weights(kube) == {"greeter": 100}
    assert "ray.io/cluster" not in kube.get("services", "greeter-serve-svc")["spec"]["selector"]
