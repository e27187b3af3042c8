"""The Ray container's command, as bash runs it."""

from __future__ import annotations

import json

import pytest

from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_RAY
from tests.unit.render.pods import env, head, ray, worker

PARAMS = f"{WORKER}.rayStartParams"
LIMITS = f"{WORKER_RAY}.resources.limits"
BASH = ["/bin/bash", "-c", "--"]
FIXED = {"--block", "--dashboard-agent-listen-port=52365", "--metrics-export-port=8080"}
ADDRESS = "--address=demo-head-svc.ml.svc.cluster.local:6379"


def with_command(command, args):
    return ray(worker({f"{WORKER_RAY}.command": command, f"{WORKER_RAY}.args": args}))


def test_head_command(shell):
    words = shell.run(ray(head({f"{HEAD}.rayStartParams.block": False}))).stdout.split()
    assert words == ["ray", "start", "--head", *sorted({*FIXED, "--dashboard-host=0.0.0.0"})]


@pytest.mark.parametrize(
    ("edits", "flags"),
    [
        ({}, []),
        ({LIMITS: {"cpu": "1500m", "memory": "1Ki"}}, ["--num-cpus=2", "--memory=1024"]),
        ({f"{WORKER_RAY}.resources.requests": {"cpu": "500m", "memory": "1Gi"}, LIMITS: {"cpu": 0}}, ["--num-cpus=1"]),
        ({LIMITS: {"cpu": 4}, PARAMS: {"num-cpus": 0}}, ["--num-cpus=0"]),
        ({LIMITS: {"nvidia.com/gpu": 2, "amd.com/gpu": 1}}, ["--num-gpus=1"]),
        ({LIMITS: {"nvidia.com/mig-1g.5gb": 3}}, ["--num-gpus=3"]),
        ({LIMITS: {"google.com/tpu": 4, "aws.amazon.com/neuroncore": 2}}, ['--resources={"neuron_cores":2}']),
        ({LIMITS: {"google.com/tpu": 4}, PARAMS: {"resources": r'"{\"a\": 1}"'}}, ['--resources={"TPU":4,"a":1}']),
        ({LIMITS: {"google.com/tpu": 4}, PARAMS: {"resources": r'"{\"TPU\": 2}"'}}, ['--resources={"TPU": 2}']),
        (
            {LIMITS: {"cpu": 9}, f"{WORKER}.resources": {"CPU": 0, "GPU": 1, "memory": "1k", "it's": "500m"}},
            ["--num-cpus=0", "--num-gpus=1", "--memory=1000", """--resources={"it's":0.5}"""],
        ),
        ({f"{WORKER}.labels": {"b": "2", "a": "1"}}, ["--labels=a=1,b=2"]),
        ({PARAMS: {"verbose": "True", "quiet": "FALSE", "log-color": False}}, ["--verbose", "--log-color=false"]),
        ({PARAMS: {"node-name": "$(echo n)", "a": "'x y'\n"}}, ["--node-name=n", "--a=x y"]),
    ],
)
def test_flags_that_ray_receives(shell, edits, flags):
    lines = shell.run(ray(worker(edits))).stdout.splitlines()
    assert sorted(lines[2:]) == sorted([*FIXED, ADDRESS, *flags])


@pytest.mark.parametrize(
    ("command", "args", "output"),
    [
        (None, ["echo a; echo b"], "a\nb\n"),
        (["echo 123"], ["456"], "123 456\n"),
        (["printf", "%s\\n"], ["a  b", "f(x)>1"], "a  b\nf(x)>1\n"),
        (["echo", "a", "&&", "echo", "${NOTHING}b"], None, "a\nb\n"),
        (BASH, ["export WORD='a b'  # Comment"], "a b"),
        (BASH, ["cat <<END\nx\nEND\n"], "x\n"),
        (["sh", "-euc"], ["true &"], ""),
        (BASH, ["# Before ray start\necho 'next: ray start'"], "next: ray start\n"),
        (BASH, None, ""),
    ],
)
def test_the_users_command_runs_first(shell, command, args, output):
    shell.install("ray", 'echo "${WORD}started"')
    assert shell.run(with_command(command, args)).stdout == f"{output}started\n"


@pytest.mark.parametrize(
    ("command", "args"),
    [(None, ["(exit 3)"]), (BASH, ["true\n(exit 3)\n"]), (["bash", "-ec", "(exit 3); true"], None)],
)
def test_ray_does_not_start_after_a_failure(shell, command, args):
    result = shell.run(with_command(command, args))
    assert (result.returncode, result.stdout) == (3, "")


@pytest.mark.parametrize(
    "args", [["ray", "start", "--block"], ["echo hi && /opt/bin/ray  start"], ["echo a; $KUBERAY_GEN_RAY_START_CMD"]]
)
def test_a_command_that_starts_ray_is_left_alone(args):
    container = with_command(None, args)
    assert (container.get("command"), container["args"]) == (None, args)


@pytest.mark.parametrize("place", ["metadata", f"{WORKER}.template.metadata"])
def test_the_overwrite_annotation(place):
    container = ray(worker({f"{place}.annotations": {"ray.io/overwrite-container-cmd": "True"}}))
    assert "command" not in container
    assert env(container)["KUBERAY_GEN_RAY_START_CMD"].startswith(f"ray start {ADDRESS}")


def test_login_shell():
    assert ray(worker(login_shell=True))["command"][1] == with_command(["bash", "-lc"], ["true"])["command"][1] == "-cl"


def test_ray_replaces_the_shell_so_that_signals_reach_it(shell):
    shell.install("ray", "echo $$")
    with shell.start(with_command(None, ["trap true EXIT"])) as process:
        assert int(process.stdout.read()) == process.pid


@pytest.mark.parametrize(("wanted", "limit"), [(300, 300), (10**12, 500)])
def test_the_open_files_limit_goes_as_far_as_allowed(shell, wanted, limit):
    shell.install("ray", "ulimit -n")
    setup = f'ulimit -Sn 100; ulimit -Hn 500; RAY_START_ULIMIT_OPEN_FILES={wanted} exec "$@"'
    assert shell.run(ray(worker()), prefix=["/bin/bash", "-c", setup, "bash"]).stdout == f"{limit}\n"


GENERATED = "KUBERAY_GEN_RAY_START_CMD"


def run_own(shell, script, edits):
    """The kubelet puts the variable in the environment, and in place of `$(NAME)`."""
    container = ray(worker({f"{WORKER_RAY}.command": BASH, f"{WORKER_RAY}.args": [script], **edits}))
    shell.options["env"][GENERATED] = generated = env(container)[GENERATED]
    return shell.run({**container, "args": [script.replace(f"$({GENERATED})", generated)]}).stdout.splitlines()


@pytest.mark.parametrize(
    "script",
    [
        f"${GENERATED}",
        f"ulimit -n 100; exec ${{{GENERATED}}}",
        f'eval "$(echo true)"; ${GENERATED}',
        f'eval "${GENERATED}"',
        f"eval ${GENERATED}",
        f'bash -c "true; ${GENERATED}"',
        f"$({GENERATED})",
    ],
)
@pytest.mark.parametrize("resources", [{"a b": 1, "c": 2}, r'"{\"a b\": 1, \"c\": 2}"'])
def test_resources_reach_ray_however_the_generated_command_is_run(shell, script, resources):
    words = run_own(shell, script, {PARAMS: {"resources": resources, "node-name": "'n'"}})
    flags = dict(word.split("=", 1) for word in words if "=" in word)
    assert (json.loads(flags["--resources"]), flags["--node-name"]) == ({"a b": 1, "c": 2}, "n")
    assert len(words) == 8


def test_a_redis_password_reaches_a_generated_command_that_no_shell_reads():
    options = {"redisAddress": "redis:6379", "redisPassword": {"value": "secret"}}
    variables = env(ray(head({"spec.gcsFaultToleranceOptions": options, f"{HEAD_RAY}.args": [f"${GENERATED}"]})))
    assert "--redis-password=$(REDIS_PASSWORD)" in variables[GENERATED].split()
    assert list(variables).index("REDIS_PASSWORD") < list(variables).index(GENERATED)


@pytest.mark.parametrize(("block", "blocks"), [("false", False), ("true", True), (None, True)])
def test_block_is_obeyed_where_the_user_owns_the_command(shell, block, blocks):
    assert ("--block" in run_own(shell, f"${GENERATED}; echo next", {PARAMS: {"block": block}})) == blocks


@pytest.mark.parametrize(
    ("edits", "flag"),
    [
        ({"spec.rayVersion": "2.44.1"}, '--labels={"a": "1"}'),
        ({"spec.rayVersion": "2.61.0", f"{WORKER_RAY}.image": "rayproject/ray:2.34.0"}, '--labels={"a": "1"}'),
        ({"spec.rayVersion": "2.45.0"}, "--labels=a=1"),
    ],
)
def test_labels_are_written_as_that_ray_reads_them(shell, edits, flag):
    assert flag in shell.run(ray(worker({f"{WORKER}.labels.a": "1", **edits}))).stdout.splitlines()
