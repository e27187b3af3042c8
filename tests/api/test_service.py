"""A RayService, as far as it needs no Ray. Serve never answers here, so a run that gets to it times out."""

import json
import os
from pathlib import Path

import pytest

from tests.support.clusters import condition, pods, summary
from tests.support.playbooks import PROJECT_ROOT
from tests.support.services import cluster_names, edited, example_service, stored_service
from tests.support.watching import history, list_pods

CODE, SERVICE = example_service()
WORKER = "rayClusterConfig.workerGroupSpecs.0"
NEW_IMAGE = {f"{WORKER}.template.spec.containers.0.image": "rayproject/ray:next"}


def service_files():
    folders = [PROJECT_ROOT / "examples", *map(Path, filter(None, [os.environ.get("RAYOPS_MANIFESTS")]))]
    files = sorted(path for folder in folders for path in folder.rglob("*.y*ml"))
    return [path for path in files if "kind: RayService" in path.read_text().splitlines()]


@pytest.fixture
def build(run, kubelet):
    """Runs until the cluster's head is Ready and Serve's silence ends the run."""

    def until_serve(definition, **options):
        for _ in range(5):
            result = run.failing("ray_service", definition=definition, wait_timeout=1, **options)
            if "Serve cannot be asked" in result["msg"]:
                return result
        raise AssertionError(result["msg"])

    return until_serve


@pytest.fixture
def active(build, kube):
    """A cluster as a run leaves it that died just after moving the serve Service there."""
    build(SERVICE, cluster_domain="example.test")
    (name,) = cluster_names(kube)
    record = kube.get("configmaps", "greeter-rayservice")["metadata"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": record["name"], "uid": record["uid"], "controller": True}
    metadata = {"name": "greeter-serve-svc", "ownerReferences": [owner]}
    spec = {"selector": {"ray.io/cluster": name, "ray.io/serve": "true"}, "ports": [{"name": "serve", "port": 8000}]}
    kube.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    return name


@pytest.mark.parametrize("path", service_files(), ids=lambda path: path.name)
def test_a_manifest_passes_check_mode(run, audit, path):
    result = run("ray_service", src=str(path), check=True, diff=True)
    assert summary(result)["update", "ServeConfig", "", "missing"] == 1
    assert summary(result)["create", "Pod", "headgroup", "missing"] == 1
    assert "create Service" in result["diff"]["prepared"]
    assert audit.writes() == []


def test_the_playbook_previews_the_example(playbook, namespace, audit):
    variables = {"rayservice_src": "examples/rayservice.yaml", "rayservice_namespace": namespace}
    result = playbook("deploy_rayservice", "--check", "--diff", **variables)
    assert (result.changed, audit.writes()) == (1, [])
    assert "greeter-serve-svc" in result.output


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        ({"upgradeStrategy.type": "NewClusterWithIncrementalUpgrade"}, "stepSizePercent: is missing"),
        ({f"{WORKER}.replicas": -1}, "spec.rayClusterConfig.workerGroupSpecs[0].replicas: is out of range"),
        ({"serveService.spec.ports": [{"port": 70000}]}, "Service greeter-serve-svc"),
        ({"serveService.metadata.name": "taken"}, "clashes with Service taken"),
    ],
)
def test_a_mistake_is_refused_before_any_write(run, kube, audit, edits, said):
    kube.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "taken"}, "spec": {"ports": [{"port": 1}]}}
    )
    result = run.failing("ray_service", definition=[CODE, edited(SERVICE, edits)])
    assert said in result["msg"]
    assert (result["changed"], audit.writes()) == (False, [])


def test_an_unfinished_run_is_taken_up_on_the_cluster_that_check_mode_named(run, build, kube):
    foreseen = run("ray_service", definition=SERVICE, check=True)
    (name,) = next(action["names"] for action in foreseen["actions"] if action["kind"] == "ServeConfig")
    build(SERVICE)
    assert build(SERVICE)["actions"] == []
    assert cluster_names(kube) == {name}
    assert kube.get("services", "greeter-serve-svc") is None
    status = stored_service(kube, "status")
    assert (status["pendingServiceStatus"]["rayClusterName"], status["observedGeneration"]) == (name, 1)
    assert condition(status, "Ready")["reason"] == "Initializing"


def test_counts_change_in_place(active, build, kube):
    build(edited(SERVICE, {f"{WORKER}.replicas": 3}))
    assert cluster_names(kube) == {active}
    assert len(pods(kube, "workers", active)) == 3
    assert stored_service(kube, "state")["active"] == active


def test_a_new_cluster_keeps_the_settings_and_is_withdrawn_if_it_does_not_serve(active, build, run, kube):
    upgrade = edited(SERVICE, NEW_IMAGE)
    diff = run("ray_service", definition=upgrade, check=True, diff=True)["diff"]["prepared"]
    assert f"replaces {active}, because of spec.rayClusterConfig.workerGroupSpecs[workers].template" in diff
    before = list_pods(kube, "ray.io/group=workers")
    assert f"withdrawn, but revision 1 on RayCluster {active} does not serve yet" in build(upgrade)["msg"]
    seen = [json.dumps(pod) for state in history(kube, "ray.io/group=workers", before) for pod in state]
    assert any("ray:next" in pod and "svc.example.test" in pod for pod in seen)
    assert cluster_names(kube) == {active}


def test_with_upgrades_off_only_counts_are_applied(active, build, kube):
    result = build(edited(SERVICE, {**NEW_IMAGE, f"{WORKER}.replicas": 2, "upgradeStrategy.type": "None"}))
    assert any("image: is not applied" in warning for warning in result["warnings"])
    assert cluster_names(kube) == {active}
    images = [pod["spec"]["containers"][0]["image"] for pod in pods(kube, "workers", active)]
    assert images == ["rayproject/ray:test"] * 2


def test_a_suspension_removes_all_but_the_record_and_stays(active, run, kube, audit):
    foreseen = run("ray_service", name="greeter", state="suspended", check=True)
    result = run("ray_service", name="greeter", state="suspended")
    assert result["actions"] == foreseen["actions"]
    assert condition(result["service"]["status"], "Suspended")["status"] == "True"
    assert kube.list("pods") == kube.list("services") == []
    mark = audit.mark()
    assert "is suspended" in run("ray_service", definition=SERVICE)["notes"][0]
    assert audit.writes(since=mark) == []


def test_a_teardown_does_what_check_mode_says(active, run, kube):
    foreseen = run("ray_service", name="greeter", state="absent", check=True)
    assert cluster_names(kube) == {active}
    assert run("ray_service", name="greeter", state="absent")["actions"] == foreseen["actions"]
    assert kube.list("pods") == kube.list("services") == kube.list("configmaps", "rayops.k8s/record") == []
    assert not run("ray_service", name="greeter", state="absent")["changed"]


def test_credentials_in_the_config_are_never_shown(build, run, account, audit):
    def with_token(token):
        return edited(SERVICE, {"serveConfigV2.applications.0.runtime_env.env_vars.API_TOKEN": token})

    build(with_token("first-secret"))
    mark = audit.mark()
    changed = run("ray_service", definition=with_token("second-secret"), check=True, diff=True)
    assert "env_vars.API_TOKEN: (hidden)" in changed["diff"]["prepared"]
    found = run("ray_service_info", kubeconfig=account("view").kubeconfig)
    assert [service["metadata"]["name"] for service in found["services"]] == ["greeter"]
    assert "-secret" not in json.dumps([changed, found])
    assert [write for write in audit.writes(since=mark) if write.subresource != "exec"] == []
