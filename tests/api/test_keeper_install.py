"""Installing, sharing, upgrading and removing the keeper."""

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._keeper.deployment import VERSION
from tests.support.clusters import names, pods, summary, uids
from tests.support.manifests import ray_cluster
from tests.support.playbooks import PROJECT_ROOT

pytestmark = pytest.mark.usefixtures("kubelet")

KINDS = ("deployments", "configmaps", "serviceaccounts", "roles", "rolebindings")


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "wait": False}


def keeper_objects(kube):
    return [obj for kind in KINDS for obj in kube.list(kind) if "keeper" in obj["metadata"]["name"]]


def owners(kube):
    return sorted(owner["name"] for owner in kube.get("deployments", "rayops-keeper")["metadata"]["ownerReferences"])


def may(kube, verb, resource, name=""):
    resource, _, subresource = resource.partition("/")
    attributes = {
        "namespace": kube.namespace,
        "verb": verb,
        "resource": resource,
        "subresource": subresource,
        "name": name,
    }
    spec = {"user": f"system:serviceaccount:{kube.namespace}:rayops-keeper", "resourceAttributes": attributes}
    return kube.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"][
        "allowed"
    ]


def test_its_version_is_the_collections():
    assert yaml.safe_load((PROJECT_ROOT / "galaxy.yml").read_text())["version"] == VERSION


def test_a_deploy_without_it_says_so(run):
    (note,) = run("ray_cluster", definition=ray_cluster(), keeper=False)["notes"]
    assert "lost Pods return only with the next run" in note


def test_it_is_shared_and_goes_with_its_last_cluster(run, kube, audit, admin):
    predicted = run("ray_cluster", definition=ray_cluster(), keeper=True, check=True, **admin)
    assert keeper_objects(kube) == []
    assert summary(run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)) == summary(predicted)
    run("ray_cluster", definition=ray_cluster(name="second", image="other"), keeper="true", **admin)
    assert owners(kube) == ["demo-raycluster", "second-raycluster"]
    assert kube.get("deployments", "rayops-keeper")["metadata"]["generation"] == 1

    mark = audit.mark()
    assert not run("ray_cluster", definition=ray_cluster(), **admin)["changed"]
    assert not run("ray_keeper", **admin)["changed"]
    assert [write for write in audit.writes(since=mark) if not write.name.endswith("-raycluster")] == []

    run("ray_cluster", name="demo", keeper=False, **admin)
    assert owners(kube) == ["second-raycluster"]
    assert kube.get("roles", "demo-keeper-rights") is None
    run("ray_cluster", name="second", state="absent", **admin)
    assert keeper_objects(kube) == []


def test_its_rights_are_narrow_and_its_pod_is_restricted(run, kube, admin, namespace):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    allowed = [("get", "secrets", "demo"), ("update", "configmaps", "demo-raycluster"), ("create", "pods")]
    refused = [("get", "secrets", "other"), ("list", "secrets"), ("update", "configmaps", "rayops-keeper")]
    refused += [("create", "pods/exec"), ("create", "roles"), ("delete", "services", "other")]
    assert [may(kube, *right) for right in allowed + refused] == [True] * 3 + [False] * 6

    enforce = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    kube.request("PATCH", f"/api/v1/namespaces/{namespace}", enforce)
    template = kube.get("deployments", "rayops-keeper")["spec"]["template"]
    assert kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": template["spec"]})


def test_edit_is_told_what_it_lacks_and_can_use_an_account_made_beforehand(run, kube, audit):
    mark = audit.mark()
    assert "keeper_service_account" in run.failing("ray_cluster", definition=ray_cluster(), keeper=True)["msg"]
    assert audit.writes(since=mark) == []
    run(
        "ray_cluster",
        definition=ray_cluster(),
        keeper=True,
        keeper_service_account="ours",
        keeper_image="slim",
        wait=False,
    )
    spec = kube.get("deployments", "rayops-keeper")["spec"]["template"]["spec"]
    assert (spec["serviceAccountName"], spec["containers"][0]["image"]) == ("ours", "slim")
    assert names(keeper_objects(kube)) == ["rayops-keeper"] * 2


def test_edit_can_go_on_with_a_cluster_that_an_admin_gave_the_keeper(run, kube, admin):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    run("ray_worker_group", cluster="demo", replicas=2)
    assert not run("ray_cluster", name="demo", wait=False)["changed"]
    run("ray_cluster", name="demo", state="absent")
    assert kube.get("deployments", "rayops-keeper") is None


@pytest.mark.parametrize(("installed", "upgraded"), [("0.0.1", True), ("99.0.0", False)])
def test_a_run_upgrades_it_and_never_downgrades_it(run, kube, admin, installed, upgraded):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    program, before = kube.get("configmaps", "rayops-keeper")["binaryData"], uids(pods(kube))
    theirs = {"metadata": {"annotations": {"rayops.k8s/version": installed, "rayops.k8s/code": "theirs"}}}
    kube.patch("configmaps", "rayops-keeper", {**theirs, "binaryData": {"keeper.zip": "AAAA"}})
    kube.patch("deployments", "rayops-keeper", theirs)
    assert run("ray_cluster", name="demo", **admin)["changed"] == upgraded
    assert (kube.get("configmaps", "rayops-keeper")["binaryData"] == program) == upgraded
    assert uids(pods(kube)) == before


@pytest.mark.slow
def test_ray_keeper_turns_it_on_and_off(run, playbook, kube, admin):
    assert "has none" in run.failing("ray_keeper", **admin)["msg"]
    run("ray_cluster", definition=ray_cluster())
    run("ray_cluster", definition=ray_cluster(name="unkept"), keeper=False)
    predicted = run("ray_keeper", check=True, **admin)
    assert (predicted["clusters"], keeper_objects(kube)) == (["demo"], [])

    # With async the module is packed, so the keeper's source has to be read from its payload.
    assert playbook([{"rayops.k8s.ray_keeper": admin, "async": 60, "poll": 1}]).changed == 1
    assert playbook([{"rayops.k8s.ray_keeper": admin}]).changed == 0
    assert owners(kube) == ["demo-raycluster"]
    assert not run("ray_keeper", **admin)["changed"]

    assert run("ray_keeper", state="absent", **admin)["clusters"] == []
    assert keeper_objects(kube) == []


def test_a_second_cluster_cannot_take_the_keeper_to_another_account(run, audit, admin):
    run("ray_cluster", definition=ray_cluster(), keeper=True, **admin)
    mark, second = audit.mark(), {"definition": ray_cluster(name="second"), "keeper": True, **admin}
    message = run.failing("ray_cluster", keeper_service_account="ours", **second)["msg"]
    assert "runs as rayops-keeper for RayCluster demo" in message
    assert audit.writes(since=mark) == []
