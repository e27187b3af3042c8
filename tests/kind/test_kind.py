"""What needs a Docker engine. `make test-kind` provides one."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.e2e.test_molecule import STEPS
from tests.sandbox import engine
from tests.sandbox.commands import run
from tests.sandbox.tools import kind_bin
from tests.support.commands import run_in
from tests.support.playbooks import PROJECT_ROOT


def in_docker():
    return run("docker", "ps", "--all", "--quiet").split(), run("docker", "volume", "ls", "--quiet").split()


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    before = in_docker()
    yield
    assert in_docker() == before


@pytest.mark.timeout(1800)
def test_the_kind_scenario_passes_on_two_nodes(tmp_path):
    env = {"MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path / "molecule"), "NO_COLOR": "1"}
    done = run_in(tmp_path, "molecule", "test", "--scenario-name=kind", env=env, cwd=PROJECT_ROOT)
    passed = re.findall(r"\[kind . (\w+)\] Executed: Successful", done.stdout + done.stderr)
    assert passed == [*STEPS[:-2], "side_effect", *STEPS[-2:]]


@pytest.mark.extended
@pytest.mark.timeout(1800)
def test_the_demo_runs_for_a_user_who_is_not_root():
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [*(as_nobody(Path(home)) if os.geteuid() == 0 else ()), "make", "demo"],
            cwd=PROJECT_ROOT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=1700,
            check=False,
        )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    assert "starting Kubernetes with kind" in done.stderr
    assert re.search(r"Done\. A Ray task on the worker Pod demo-\S+ counted 9592 primes", done.stdout)


def as_nobody(home):
    """That user may use the engine. Of root's powers it has only that to read, since Python may be in root's home."""
    cache = home / ".cache/rayops-k8s"
    cache.mkdir(parents=True)
    (cache / kind_bin().parent.name).symlink_to(kind_bin().parent)
    for folder in (home, cache.parent, cache):
        shutil.chown(folder, "nobody")
    socket = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    user = ["--reuid=nobody", f"--regid={engine.GROUP}", f"--groups={socket.stat().st_gid}"]
    # Without the last, access() would answer as if the capability were not there.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", "--securebits=+no_setuid_fixup"]
    variables = [f"HOME={home}", f"XDG_CACHE_HOME={cache.parent}", f"ANSIBLE_REMOTE_TEMP={home}", "USER=nobody"]
    return ["setpriv", *user, *reading, "env", *variables]
