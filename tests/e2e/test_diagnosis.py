"""Broken clusters on a real kubelet. They start side by side, and none runs Ray."""

import pytest

from tests.support.accounts import create_account
from tests.support.bundles import token_of
from tests.support.clusters import names, pods, with_container
from tests.support.failures import early_failure
from tests.support.kube import Kube
from tests.support.modules import ModuleRunner
from tests.support.namespaces import fresh_namespace
from tests.support.scripted import scripted_cluster


def broken_clusters(image):
    def cluster(name, group="workers", **fields):
        return with_container(scripted_cluster(name, image, workers=2 if group == "workers" else 0), group, **fields)

    def pod_spec(manifest):
        return manifest["spec"]["headGroupSpec"]["template"]["spec"]

    variable = {"name": "SETTING", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "value"}}}
    volume = cluster("secret-volume", "headgroup", volumeMounts=[{"name": "keys", "mountPath": "/keys"}])
    pod_spec(volume)["volumes"] = [{"name": "keys", "secret": {"secretName": "absent"}}]
    hungry = cluster("memory", "headgroup")
    pod_spec(hungry)["initContainers"] = [
        {
            "name": "prepare",
            "image": image,
            "command": ["python", "-c", "b'x' * 2**28"],
            "resources": {"limits": {"memory": "32Mi"}},
        }
    ]
    return [
        cluster("bad-name", "headgroup", image="Not An Image"),
        cluster("no-image", "headgroup", image="registry.invalid/ray:1"),
        cluster("no-room", resources={"requests": {"cpu": "4000"}}),
        cluster("secret-env", "headgroup", env=[variable]),
        cluster("crash", "headgroup", args=['echo "no space left; I was given $RAY_AUTH_TOKEN"; exit 3']),
        volume,
        hungry,
    ]


@pytest.fixture(scope="module")
def namespace(server, tmp_path_factory):
    with fresh_namespace(server) as name:
        editor = create_account(server, Kube(server, name), "edit", tmp_path_factory.mktemp("accounts"))
        run = ModuleRunner(kubeconfig=editor.kubeconfig, namespace=name)
        for manifest in broken_clusters(server.image):
            run("ray_cluster", definition=manifest, wait=False)
        yield name


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ("bad-name", ["bad image", "Not An Image"]),
        ("secret-env", ['secret "absent" not found', "container ray-head"]),
        ("secret-volume", ['secret "absent" not found', 'volume "keys"']),
        ("memory", ["killed for memory", "init container prepare", "memory limit"]),
    ],
)
def test_what_cannot_recover_ends_the_wait_and_is_named(run, kube, cluster, words):
    message = early_failure(run, "ray_cluster", name=cluster)
    for expected in [*words, *names(pods(kube, cluster=cluster))]:
        assert expected in message


def test_a_crashing_head_shows_its_log_without_the_token(run, kube):
    message = early_failure(run, "ray_cluster", name="crash")
    assert "exit code 3" in message
    assert "no space left; I was given ********" in message
    assert token_of(kube, "crash") not in message


def test_an_image_that_cannot_be_pulled_is_named(run):
    message = run.failing("ray_cluster", name="no-image", wait_timeout=1)["msg"]
    assert "image pull failed" in message
    assert "registry.invalid/ray:1" in message


def test_no_room_is_shown_and_waited_for(playbook):
    output = playbook([{"rayops.k8s.ray_cluster": {"name": "no-room", "wait_timeout": 2}}], check_rc=False).output
    progress, _, message = output.partition("is not Ready after 2 s")
    assert "2 unschedulable" in progress
    assert "and 1 more like it: unschedulable" in message
    assert "Insufficient cpu" in message
