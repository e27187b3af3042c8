"""The init container that holds workers until GCS answers."""

from __future__ import annotations

import socket

import pytest

from tests.unit.manifest.builders import IMAGE, WORKER, WORKER_POD, WORKER_RAY
from tests.unit.render.pods import env, head, waiter, worker


@pytest.fixture
def gcs():
    """A port of our own, which refuses connections until the test listens on it."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield server


def waiter_for(server):
    return waiter(worker({f"{WORKER}.rayStartParams.address": f"127.0.0.1:{server.getsockname()[1]}"}))


def test_it_waits_for_the_port_then_for_the_health_check(shell, gcs):
    shell.install("ray", 'echo "$*" >>calls; (( $(wc -l <calls) > 2 )) || { echo "Version mismatch $$" >&2; exit 1; }')
    with shell.start(waiter_for(gcs)) as process:
        try:
            first = process.stdout.readline()
            assert not (shell.directory / "calls").exists()
            gcs.listen()
            rest = process.communicate(timeout=20)[0].splitlines()
        finally:
            process.kill()
    assert "cannot connect: Connection refused" in first
    assert len(rest) == 2, "a reason that repeats is logged once"
    assert "exited with 1: Version mismatch" in rest[0]
    assert process.returncode == 0
    assert (shell.directory / "calls").read_text() == f"health-check --address 127.0.0.1:{gcs.getsockname()[1]}\n" * 3


def test_it_ends_on_sigterm(shell, gcs):
    with shell.start(waiter_for(gcs)) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(timeout=5) == 143


def test_it_takes_only_what_it_needs():
    inherited = {
        "imagePullPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "capabilities": {"drop": ["ALL"]}},
        "envFrom": [{"secretRef": {"name": "s"}}],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    container = {
        "name": "ray",
        "image": IMAGE,
        "env": [{"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}],
        "ports": [{"containerPort": 1}],
        "lifecycle": {"preStop": {"exec": {"command": ["true"]}}},
        **inherited,
    }
    pod = worker({WORKER_RAY: container, f"{WORKER_POD}.initContainers": [{"name": "own", "image": "other"}]})
    assert [item["name"] for item in pod["spec"]["initContainers"]] == ["own", "wait-gcs-ready"]
    wait = waiter(pod)
    assert wait.keys() == {"name", "image", "env", "command", "args", "resources", *inherited}
    assert wait.items() >= inherited.items()
    assert env(wait).keys() == {"CPUS", "RAY_AUTH_TOKEN", "FQ_RAY_IP", "RAY_IP"}
    assert env(wait)["CPUS"]["resourceFieldRef"]["containerName"] == "ray"
    assert wait["args"][0].startswith("address=demo-head-svc.ml.svc.cluster.local:6379\n")


@pytest.mark.parametrize(
    "own",
    [
        {},
        {"requests": {"cpu": "50m", "memory": "1Gi"}},
        {"limits": {"memory": "100Mi", "ephemeral-storage": "1Gi"}},
        {"limits": {"cpu": "4", "memory": "4Gi"}},  # The Pod stays Guaranteed.
        {"requests": {"cpu": "400m"}, "limits": {"cpu": "800m"}},
    ],
)
def test_init_containers_ask_for_what_the_ray_container_does_but_no_device(own):
    with_gpu = {**own, "limits": {**own.get("limits", {}), "nvidia.com/gpu": 1}}
    pod = worker({f"{WORKER_RAY}.resources": with_gpu, "spec.tlsOptions.enabled": True})
    assert [container["resources"] for container in pod["spec"]["initContainers"]] == [own, own]


@pytest.mark.parametrize(
    ("container", "mounted"),
    [
        ({}, []),
        ({"env": [{"name": "RAY_TLS_CA_CERT", "value": "/certs/ca.crt"}]}, ["certs"]),
        ({"env": [{"name": "RAY_AUTH_TOKEN_PATH", "value": "/vault/token"}]}, ["vault"]),
        ({"env": [{"name": "RAY_TLS_CA_CERT", "value": "$(FOLDER)/ca.crt"}]}, ["certs"]),
        ({"envFrom": [{"configMapRef": {"name": "tls-paths"}}]}, ["certs"]),
    ],
)
def test_it_gets_only_the_mounts_that_lead_to_gcs(container, mounted):
    volumes = [
        {"name": "bucket", "csi": {"driver": "fuse.example.com"}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "vault", "csi": {"driver": "secrets.example.com"}},
        {"name": "certs", "secret": {"secretName": "certs"}},
    ]
    mounts = [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes]
    ray = {"name": "ray", "image": IMAGE, "volumeMounts": mounts, **container}
    wait = waiter(worker({WORKER_RAY: ray, f"{WORKER_POD}.volumes": volumes}))
    assert [mount["name"] for mount in wait.get("volumeMounts", ())] == mounted


@pytest.mark.parametrize(
    ("args", "ray", "variables"),
    [
        (["conda activate ml"], "echo Version mismatch; exit 1", {}),
        (["uv run ray start --block"], "echo Version mismatch; exit 1", {}),
        (["pip install ray"], None, {}),
        (None, "echo ModuleNotFoundError: ray; exit 1", {}),
        (None, "exit 1", {"RAY_TLS_CA_CERT": "/not/mounted/ca.crt"}),
    ],
)
def test_the_open_port_is_enough_where_it_lacks_the_workers_ray(shell, gcs, args, ray, variables):
    shell.install("ray", ray) if ray else (shell.directory / "ray").unlink()
    shell.options["env"].update(variables)
    gcs.listen()
    address = f"127.0.0.1:{gcs.getsockname()[1]}"
    result = shell.run(waiter(worker({f"{WORKER}.rayStartParams.address": address, f"{WORKER_RAY}.args": args})))
    assert (result.returncode, "is ready" in result.stdout) == (0, True)


def test_it_logs_in_where_the_users_command_does():
    assert waiter(worker({f"{WORKER_RAY}.command": ["bash", "-lc", "ray start"]}))["command"][1] == "-cl"


def test_settings():
    assert waiter(worker(wait_for_gcs_resources={"limits": {"cpu": 2}}))["resources"] == {"limits": {"cpu": "2"}}
    assert "initContainers" not in worker(wait_for_gcs=False)["spec"]
    assert "initContainers" not in head()["spec"]
