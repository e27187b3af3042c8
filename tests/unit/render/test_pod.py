"""Pod metadata, environment, volumes, probes and authentication."""

from __future__ import annotations

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._render import labels
from ansible_collections.rayops.k8s.plugins.module_utils._render.names import pod_prefix, token_secret_name
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.generated import render_objects
from tests.unit.manifest.builders import HEAD, HEAD_RAY, IMAGE, WORKER, WORKER_POD, WORKER_RAY, cluster
from tests.unit.render.pods import env, head, ray, waiter, worker


def test_users_override_only_descriptive_labels():
    fixed = (labels.CLUSTER, labels.NODE_TYPE, labels.GROUP, labels.MANAGED_BY, labels.HOST_INDEX, labels.REVISION)
    written = dict.fromkeys((*fixed, labels.APP_NAME, "zone", "rayops.k8s/x"), "mine")
    pod = worker({f"{WORKER}.template.metadata.labels": written, f"{WORKER}.labels.zone": "group"})
    assert {key for key, value in pod["metadata"]["labels"].items() if value == "mine"} == {labels.APP_NAME}
    assert pod["metadata"]["labels"]["zone"] == "group"


@pytest.mark.parametrize(
    ("group", "prefix"), [("GPU_a.1", "demo-gpu-a-1-worker-"), ("g" * 60, f"demo-{'g' * 45}-worker-")]
)
def test_pod_prefix(group, prefix):
    spec = cluster({f"{WORKER}.groupName": group})
    assert (pod_prefix(spec, spec.head), pod_prefix(spec, spec.groups[0])) == ("demo-head-", prefix)


def test_environment():
    own = [{"name": "RAY_IP", "value": "stale"}, {"name": "RAY_PORT", "value": "mine"}]
    edits = {f"{HEAD}.rayStartParams.port": 6380, f"{WORKER_RAY}.env": own}
    variables = env(ray(worker(edits, cluster_domain="k8s.test")))
    assert variables["RAY_ADDRESS"] == "demo-head-svc.ml.svc.k8s.test:6380"
    assert (variables["RAY_IP"], variables["RAY_PORT"]) == ("demo-head-svc", "mine")
    assert variables["RAY_CLOUD_INSTANCE_ID"] == {"fieldRef": {"fieldPath": "metadata.name"}}
    assert env(ray(head(edits)))["RAY_ADDRESS"] == "127.0.0.1:6380"


@pytest.mark.parametrize(
    ("edits", "sources"),
    [
        ({}, [{"medium": "Memory"}]),
        ({f"{WORKER_RAY}.resources.requests.memory": "2G"}, [{"medium": "Memory", "sizeLimit": "2G"}]),
        ({f"{WORKER_RAY}.volumeMounts": [{"name": "own", "mountPath": "/dev/shm/"}]}, []),
        ({f"{WORKER}.rayStartParams.plasma-directory": "/data"}, []),
        ({f"{WORKER_POD}.volumes": [{"name": "shared-mem", "emptyDir": {}}]}, [{}]),
    ],
)
def test_shared_memory(edits, sources):
    assert [volume["emptyDir"] for volume in worker(edits)["spec"].get("volumes", ())] == sources


def test_probes_fill_only_gaps():
    own = {"tcpSocket": {"port": 1}}
    container = ray(worker({"spec.rayVersion": "2.53.0", f"{WORKER_RAY}.livenessProbe": own}))
    assert container["livenessProbe"] == {**own, "terminationGracePeriodSeconds": 30}
    assert container["readinessProbe"] == {
        "httpGet": {"path": "/api/healthz", "port": 52365},
        "periodSeconds": 1,
        "failureThreshold": 50,
        "successThreshold": 1,
        "timeoutSeconds": 2,
    }
    assert "readinessProbe" not in ray(worker(inject_probes=False))


def from_secret(name):
    return {"secretKeyRef": {"name": name, "key": "auth_token"}}


@pytest.mark.parametrize(
    ("edits", "expected", "secret"),
    [
        ({}, {"RAY_AUTH_TOKEN": from_secret("demo")}, "demo"),
        ({"spec.authOptions": {}}, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": from_secret("demo")}, "demo"),
        ({"spec.authOptions.secretName": "s"}, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": from_secret("s")}, "s"),
        ({"spec.authOptions.mode": "disabled"}, {"RAY_AUTH_MODE": "disabled"}, None),
        (
            {"spec.authOptions.enableK8sTokenAuth": True},
            {"RAY_AUTH_MODE": "token", "RAY_ENABLE_K8S_TOKEN_AUTH": "true"},
            None,
        ),
        ({f"{HEAD_RAY}.env": [{"name": "RAY_AUTH_TOKEN", "value": "own"}]}, {"RAY_AUTH_TOKEN": "own"}, None),
    ],
)
def test_authentication_reaches_every_container_with_ray(edits, expected, secret):
    sidecars = {
        f"{WORKER_POD}.containers.1": {"name": "driver", "image": IMAGE},
        f"{WORKER_POD}.containers.2": {"name": "logs", "image": "other"},
    }
    pod = worker({**edits, **sidecars})
    _, driver, logs = pod["spec"]["containers"]
    for container in (ray(head(edits)), ray(pod), waiter(pod), driver):
        assert {name: value for name, value in env(container).items() if "AUTH" in name} == expected
        mounts = {mount["name"] for mount in container.get("volumeMounts", ())}
        assert ("ray-token" in mounts) == ("RAY_ENABLE_K8S_TOKEN_AUTH" in expected)
    assert logs == {"name": "logs", "image": "other"}
    assert token_secret_name(cluster(edits)) == secret
    assert any(item["kind"] == "Secret" for item in render_objects(cluster(edits))) == (secret == "demo")
