import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import NamedTuple

import urllib3

from tests.support.accounts import create_account
from tests.support.kube import Kube
from tests.support.modules import ModuleRunner
from tests.support.namespaces import fresh_namespace
from tests.support.objects import plain_pod
from tests.support.playbooks import PROJECT_ROOT, VENV_BIN
from tests.support.waiting import eventually

RUNS = int(os.environ.get("RAYOPS_RUNS", "3"))


class Row(NamedTuple):
    work: str
    measured: str
    result: str
    target: str
    #: None where there is no target.
    met: bool | None


class Timing(NamedTuple):
    seconds: float
    #: Of the largest process in the run.
    megabytes: float
    output: str
    #: Of all its processes.
    processor_seconds: float


def at_most(work, mine, other, others, target):
    """The ratio of two medians of seconds."""
    mine, others = median(mine), median(others)
    measured = f"{mine:.2f} s; {other} {others:.2f} s"
    return Row(work, measured, f"{mine / others:.2f} times", f"at most {target}", mine / others <= target)


def say(text):
    print(text, file=sys.stderr, flush=True)


@contextmanager
def bench_in(server, role="edit"):
    """A namespace that is left behind: its API server is thrown away whole, which is quicker than emptying it."""
    with tempfile.TemporaryDirectory() as folder:
        kube = Kube(server, f"bench-{secrets.token_hex(3)}")
        server.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": kube.namespace}})
        eventually(lambda: kube.get("serviceaccounts", "default"))
        yield SimpleNamespace(
            server=server, kube=kube, folder=Path(folder), account=create_account(server, kube, role, Path(folder))
        )


def time_playbook(bench, playbook, environment=(), **variables):
    """A whole ansible-playbook process. `playbook` is a path or a list of tasks."""
    if isinstance(playbook, list):
        (bench.folder / "play.json").write_text(
            json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": playbook}])
        )
        playbook = bench.folder / "play.json"
    environment = {
        **os.environ,
        **dict(environment),
        "KUBECONFIG": bench.account.kubeconfig,
        "ANSIBLE_HOME": str(bench.folder),
    }
    # As on a user's machine, Python may keep its bytecode.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    argv = [VENV_BIN / "ansible-playbook", playbook, "-e", json.dumps(variables, default=str)]
    with (bench.folder / "output").open("w+") as output:
        started = time.monotonic()
        process = subprocess.Popen(
            argv, cwd=PROJECT_ROOT, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.monotonic() - started, status
        output.seek(0)
        megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        timing = Timing(seconds, megabytes, output.read(), usage.ru_utime + usage.ru_stime)
    if status:
        sys.exit(f"A benchmark's playbook failed:\n{timing.output[-3000:]}")
    return timing


def post_all(bench, objects):
    """Creates the objects over 16 raw connections, and returns the seconds that it took."""
    headers = {"Authorization": f"Bearer {bench.account.token}", "Content-Type": "application/json"}
    pool = urllib3.PoolManager(ca_certs=bench.server.ca_file, maxsize=16, headers=headers, timeout=120)
    root = f"{bench.server.url}/api/v1/namespaces/{bench.kube.namespace}"
    calls = [(f"{root}/{obj['kind'].lower()}s", json.dumps(obj)) for obj in objects]
    started = time.monotonic()
    with ThreadPoolExecutor(16) as threads:
        codes = set(threads.map(lambda call: pool.request("POST", call[0], body=call[1]).status, calls))
    if codes != {201}:
        sys.exit(f"Raw creates were answered with {codes}")
    return time.monotonic() - started


def add_bystanders(bench, count, *, with_events=False):
    post_all(bench, [plain_pod(f"other-{number}", {"app": "other"}) for number in range(count)])
    if with_events:
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "reason": "Unhealthy",
            "type": "Warning",
            "message": "Readiness probe failed",
        }
        others = [
            pod["metadata"] for pod in bench.kube.list_metadata("pods") if pod["metadata"]["name"].startswith("other-")
        ]
        involved = [
            {"kind": "Pod", **{key: metadata[key] for key in ("name", "namespace", "uid")}} for metadata in others
        ]
        post_all(bench, [{**event, "metadata": {"name": pod["name"]}, "involvedObject": pod} for pod in involved])


@contextmanager
def namespace_of(server):
    """In the full sandbox: a namespace that is emptied afterwards, and modules that run as its admin."""
    with fresh_namespace(server) as name, tempfile.TemporaryDirectory() as folder:
        kube = Kube(server, name)
        yield kube, ModuleRunner(kubeconfig=create_account(server, kube, "admin", Path(folder)).kubeconfig)
    eventually(lambda: not kube.list("pods"), timeout=120)
    time.sleep(3)
