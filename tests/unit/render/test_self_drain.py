"""The hook by which a worker drains itself. Real Ray holds the rest of it, in tests/e2e/test_evictions.py."""

from __future__ import annotations

import signal
import socket
import subprocess
import sys
import time

import pytest

from tests.support.waiting import eventually
from tests.unit.manifest.builders import WORKER_POD, WORKER_RAY
from tests.unit.render.pods import head, ray, worker

GRACE, HOOK = f"{WORKER_POD}.terminationGracePeriodSeconds", f"{WORKER_RAY}.lifecycle"
SIDECAR = {f"{WORKER_POD}.initContainers": [{"name": "logs", "image": "logs", "restartPolicy": "Always"}]}
SERVES = {"metadata.labels": {"ray.io/originated-from-crd": "RayService"}}


def own_hook(script):
    return {HOOK: {"preStop": {"exec": {"command": ["sh", "-c", script]}}}}


@pytest.mark.parametrize(
    ("edits", "grace", "for_our_removals"),
    [
        ({}, 600, "1"),
        ({GRACE: 3600}, 3600, "1"),
        (SIDECAR, 600, "30"),
        ({**SIDECAR, GRACE: 90}, 90, "90"),
        (own_hook("true"), 600, "30"),
        ({**SERVES, f"{WORKER_RAY}.image": "rayproject/ray:2.59.0"}, 60, "1"),
        ({**SERVES, f"{WORKER_RAY}.image": "rayproject/ray:2.60.0"}, 600, "1"),
        ({GRACE: 9}, 9, None),
        ({HOOK: {"preStop": {"sleep": {"seconds": 5}}}}, None, None),
    ],
)
def test_the_grace_periods(edits, grace, for_our_removals):
    pod = worker(edits)
    assert pod["spec"].get("terminationGracePeriodSeconds") == grace
    assert pod["metadata"]["annotations"].get("rayops.k8s/self-drain") == for_our_removals
    assert ("exec" in ray(pod).get("lifecycle", {}).get("preStop", {})) == bool(for_our_removals)


def test_node_autoscalers_leave_a_head_and_a_jobs_workers_unless_the_template_says_otherwise():
    key, of_a_job = "karpenter.sh/do-not-disrupt", {"metadata.labels": {"ray.io/originated-from-crd": "RayJob"}}
    allowed = {**of_a_job, "spec.workerGroupSpecs.0.template.metadata": {"annotations": {key: "false"}}}
    pods = [head(), worker(), worker(of_a_job), worker(allowed)]
    assert [pod["metadata"]["annotations"].get(key) for pod in pods] == ["true", None, "true", "false"]


@pytest.mark.skipif(sys.platform != "linux", reason="The hook reads /proc.")
@pytest.mark.parametrize("ends", ["raylet", "gcs"])
@pytest.mark.parametrize(("own", "is_first"), [("touch own", True), ("ray stop; touch own", False)])
def test_it_tells_ray_and_waits_until_the_raylet_or_gcs_has_gone(shell, ends, own, is_first):
    shell.install("python", 'echo "$3 $4 $5 $TOKEN" >told')
    told, marker = shell.directory / "told", shell.directory / "own"
    with socket.create_server(("127.0.0.1", 0)) as gcs, socket.create_connection(gcs.getsockname()) as connection:
        address = f"127.0.0.1:{gcs.getsockname()[1]}"
        options = [
            f"--gcs-address={address}",
            "--node_id=ab12",
            f"--python_worker_command={shell.directory}/python w.py",
        ]
        with subprocess.Popen(
            ["bash", "-c", "read", *options], stdin=subprocess.PIPE, env={"TOKEN": "a b", "node": "x"}
        ) as raylet:
            command = ray(worker(own_hook(own)))["lifecycle"]["preStop"]["exec"]["command"]
            # Outside a container, it must not find a real raylet of this machine.
            assert command[2].count("/proc/[0-9]*/") == 1
            hook = shell.start({"command": [word.replace("/proc/[0-9]*/", f"/proc/{raylet.pid}/") for word in command]})
            assert eventually(lambda: told.exists() and told.read_text()) == f"{address} ab12 594 a b\n"
            eventually(lambda: marker.exists() == is_first)
            # As under a CPU limit.
            hook.send_signal(signal.SIGSTOP)
            time.sleep(2 if is_first and ends == "gcs" else 0)
            hook.send_signal(signal.SIGCONT)
            with pytest.raises(subprocess.TimeoutExpired):
                hook.wait(timeout=0.7)

            raylet.kill() if ends == "raylet" else connection.close()

            hook.communicate(timeout=20)
    assert (hook.returncode, marker.exists()) == (0, True)
