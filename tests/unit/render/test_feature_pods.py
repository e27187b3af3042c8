"""What the optional features put in Pods, and which of their edits restart one."""

import copy
import random
import subprocess
import sys

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.generated import render_objects
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.redis_cleanup import render_redis_cleanup
from ansible_collections.rayops.k8s.plugins.module_utils._render.pod.assemble import render_pod
from ansible_collections.rayops.k8s.plugins.module_utils._render.revision import revision
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_RAY, cluster
from tests.unit.manifest.features import (
    AUTOSCALING,
    COLLECTOR,
    COLLECTOR_OPTIONS,
    FT,
    GANG,
    INGRESS,
    LEGACY_REDIS,
    POLICY,
    RAY_SERVICE,
    REDIS,
    ROCKSDB,
    SERVE,
    TLS,
    variables,
)
from tests.unit.render.pods import env, head, ray, worker

OPTIONS = "spec.autoscalerOptions"


def sidecar(edits):
    return head({**AUTOSCALING, **edits})["spec"]["containers"][1]


def cleanup_pod(edits):
    return render_redis_cleanup(cluster(edits))["spec"]["template"]


@pytest.mark.parametrize(
    ("edits", "policy"),
    [
        ({}, "Never"),
        ({"spec.rayVersion": "2.46.0"}, None),
        ({"spec.rayVersion": "2.9.0", f"{HEAD_RAY}.image": "rayproject/ray:2.61.0"}, "Never"),
        ({"spec.rayVersion": "2.46.0", f"{OPTIONS}.version": "v2"}, "Never"),
        ({f"{OPTIONS}.version": "v1"}, None),
        ({f"{HEAD_RAY}.env": variables(RAY_enable_autoscaler_v2="0")}, None),
    ],
)
def test_containers_never_restart_under_autoscaler_v2(edits, policy):
    assert [pod({**AUTOSCALING, **edits})["spec"].get("restartPolicy") for pod in (head, worker)] == [policy] * 2


def test_the_autoscaler_finds_gcs_and_replaces_the_monitor(shell):
    words = shell.run(sidecar({f"{HEAD}.rayStartParams.port": 6380})).stdout.split()
    assert (
        " ".join(words[1:])
        == "kuberay-autoscaler --cluster-name demo --cluster-namespace ml --gcs-address 127.0.0.1:6380"
    )
    assert "--no-monitor" in shell.run(ray(head(AUTOSCALING))).stdout.split()


def test_a_sidecar_on_another_image_gets_the_heads_credentials():
    assert env(sidecar({f"{OPTIONS}.image": "other"}))["RAY_AUTH_TOKEN"] == env(ray(head()))["RAY_AUTH_TOKEN"]
    own = variables(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH="/auth/token")
    mount = {"name": "auth", "mountPath": "/auth"}
    container = sidecar({f"{HEAD_RAY}.env": own, f"{HEAD_RAY}.volumeMounts": [mount]})
    assert container["env"][-2:] == own
    assert mount in container["volumeMounts"]


@pytest.mark.parametrize(
    ("edits", "name", "path"),
    [
        ({}, "ray-logs", "/tmp/ray"),
        ({f"{HEAD}.rayStartParams.temp-dir": "/scratch/"}, "ray-logs", "/scratch"),
        ({f"{HEAD_RAY}.volumeMounts": [{"name": "own", "mountPath": "/tmp"}]}, "own", "/tmp"),
    ],
)
def test_sidecars_see_rays_logs(edits, name, path):
    containers = head({**AUTOSCALING, **COLLECTOR, **edits})["spec"]["containers"]
    assert [{"name": name, "mountPath": path} in item["volumeMounts"] for item in containers] == [True] * 3


def test_tls_reaches_what_talks_to_gcs():
    for pod, names in (
        (head, "ray autoscaler wait-for-tls-ip-san"),
        (worker, "ray wait-for-tls-ip-san wait-gcs-ready"),
    ):
        spec = pod({**TLS, **AUTOSCALING, **COLLECTOR})["spec"]
        secured = [item["name"] for item in spec["containers"] + spec["initContainers"] if "RAY_USE_TLS" in env(item)]
        assert secured == names.split()


@pytest.mark.parametrize("address", ["10.0.0.1", "fd00::1"])
def test_a_pod_waits_until_the_certificate_lists_it(shell, address):
    def issue(names):
        command = (
            f"openssl req -x509 -newkey ed25519 -nodes -keyout key -out new -subj /CN=a -addext subjectAltName={names}"
        )
        subprocess.run(command.split(), cwd=shell.directory, check=True, capture_output=True)
        (shell.directory / "new").replace(shell.directory / "tls.crt")

    shell.install("python", f'exec {sys.executable} "$@"')
    shell.options["env"].update(POD_IP=address, RAY_TLS_SERVER_CERT="tls.crt")
    issue("IP:10.0.0.11")
    with shell.start(head(TLS)["spec"]["initContainers"][0]) as process:
        try:
            assert process.stdout.readline().startswith("Waiting")
            issue(f"IP:10.0.0.11,IP:{address}")
            assert process.wait(10) == 0
        finally:
            process.kill()


def test_a_redis_password_stays_one_word(shell):
    container = ray(head({**REDIS, f"{FT}.redisPassword.value": "a  *"}))
    shell.options["env"]["REDIS_PASSWORD"] = env(container)["REDIS_PASSWORD"]
    assert "--redis-password=a  *" in shell.run(container).stdout.splitlines()


@pytest.mark.parametrize(("edits", "settings"), [({}, {}), (ROCKSDB, {}), (REDIS, {"redis_cleanup": False})])
def test_no_cleanup_without_redis(edits, settings):
    assert render_redis_cleanup(cluster(edits, **settings)) is None


def test_cleanup_needs_no_generated_object_and_no_gpu():
    pod = cleanup_pod({**REDIS, **TLS, **AUTOSCALING, f"{HEAD_RAY}.resources.limits": {"nvidia.com/gpu": 1}})
    assert pod["metadata"]["labels"]["ray.io/node-type"] == "redis-cleanup"
    assert not any(word in str(pod) for word in ("secretKeyRef", "secretName", "serviceAccountName", "nvidia"))


OLD_RAY = "def cleanup_redis_storage(host, port, password, use_ssl, storage_namespace):"
NEW_RAY = OLD_RAY.replace("):", ", username=None):")
NAMED = {**REDIS, f"{FT}.externalStorageNamespace": "keys"}


@pytest.mark.parametrize(
    ("edits", "signature", "code", "words"),
    [
        (NAMED, OLD_RAY, 0, "['redis', 6379, '', False, 'keys']"),
        (
            {**NAMED, f"{FT}.redisAddress": "rediss://u:p%40@[::1]:1,b:2"},
            NEW_RAY,
            0,
            "['::1', 1, 'p@', True, 'keys', 'u']",
        ),
        ({**NAMED, f"{FT}.redisUsername.value": "u"}, OLD_RAY, 1, "cannot give Redis a user name"),
        ({**NAMED, f"{FT}.redisAddress": "down:1"}, NEW_RAY, 1, "could not delete the keys"),
        ({**NAMED, f"{FT}.redisAddress": "a:b"}, NEW_RAY, 1, "not a host and a port"),
        (REDIS, NEW_RAY, 1, "is empty"),
        (
            {
                **LEGACY_REDIS,
                f"{HEAD_RAY}.env": variables(RAY_REDIS_ADDRESS="a:1", RAY_external_storage_namespace="n", OWN="p q"),
                f"{HEAD}.rayStartParams.redis-password": '"$OWN"',
            },
            OLD_RAY,
            0,
            "['a', 1, 'p q', False, 'n']",
        ),
    ],
)
def test_the_cleanup_program(shell, edits, signature, code, words):
    module = shell.directory / "lib/ray/_private/gcs_utils.py"
    module.parent.mkdir(parents=True)
    module.write_text(f"{signature}\n    print(list(locals().values()))\n    return host != 'down'\n")
    shell.install("python", f'PYTHONPATH=lib exec {sys.executable} -S "$@"')
    container = ray(cleanup_pod(edits))
    shell.options["env"].update({name: value for name, value in env(container).items() if isinstance(value, str)})
    result = shell.run(container)
    assert result.returncode == code
    assert words in result.stdout


def test_a_ray_services_workers_are_ready_only_with_a_healthy_proxy():
    edits = {
        **RAY_SERVICE,
        "spec.rayVersion": "2.61.0",
        f"{WORKER_RAY}.ports": [{"name": "serve", "containerPort": 81}],
    }
    assert [pod(edits)["metadata"]["labels"]["ray.io/serve"] for pod in (head, worker)] == ["false", "true"]
    probe = ray(worker(edits))["readinessProbe"]
    assert "get 81 -/healthz" in probe["exec"]["command"][-1]
    assert probe["failureThreshold"] == 1
    assert env(ray(head(edits)))["RAY_SERVE_KV_TIMEOUT_S"] == "5"


@pytest.mark.parametrize(
    ("base", "edits", "restarted"),
    [
        ({}, {**POLICY, **INGRESS, **SERVE}, ""),
        ({}, REDIS, "headgroup small"),
        (REDIS, {f"{FT}.redisAddress": "other:1"}, "headgroup"),
        (REDIS, {f"{FT}.backend": "redis"}, ""),
        (ROCKSDB, {f"{FT}.storage": {"size": "9Gi", "deletionPolicy": "Retain"}}, ""),
        (AUTOSCALING, {f"{OPTIONS}.idleTimeoutSeconds": 1, f"{OPTIONS}.upscalingMode": "Conservative"}, ""),
        (AUTOSCALING, {f"{OPTIONS}.image": "other"}, "headgroup"),
        (GANG, {f"{WORKER}.minReplicas": 2, f"{WORKER}.replicas": 7}, ""),
    ],
)
def test_which_edits_restart(base, edits, restarted):
    before = cluster(base, batch_scheduler="yunikorn")
    after = cluster({**base, **edits}, batch_scheduler="yunikorn", pod_disruption_budget={"min_available": 1})
    pairs = zip((before.head, *before.groups), (after.head, *after.groups), strict=True)
    assert [old.name for old, new in pairs if revision(before, old) != revision(after, new)] == restarted.split()


EDITS = [
    *(AUTOSCALING, TLS, COLLECTOR, RAY_SERVICE, REDIS, ROCKSDB, POLICY),
    {f"{OPTIONS}.version": "v1"},
    {f"{OPTIONS}.version": "v2"},
    {f"{OPTIONS}.env": variables(A="b")},
    {f"{COLLECTOR_OPTIONS}.image": "collector:2"},
    {f"{FT}.redisPassword.value": "p"},
    {f"{FT}.externalStorageNamespace": "n"},
    {f"{FT}.storage.subPath": "a"},
    {"spec.authOptions.secretName": "s"},
    {"spec.rayVersion": "2.40.0"},
    {f"{HEAD}.headService.metadata.name": "own"},
    {f"{WORKER_RAY}.env": variables(RAY_AUTH_TOKEN="t")},
]


@pytest.mark.parametrize("seed", range(10))
def test_one_revision_never_stands_for_two_pod_specs(seed):
    generator = random.Random(seed)
    base = generator.sample(EDITS, generator.randint(2, 8))
    seen = {}
    for extra in ({}, *EDITS):
        spec = cluster({path: value for edits in (*base, extra) for path, value in edits.items()})
        written = copy.deepcopy(spec.raw)
        render_objects(spec)
        for group in (spec.head, *spec.groups):
            pod_spec = render_pod(spec, group)["spec"]
            assert seen.setdefault((group.name, revision(spec, group)), pod_spec) == pod_spec, extra
        assert spec.raw == written
