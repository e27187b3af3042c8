"""The earlier releases, read from git."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.packages import COLLECTION
from tests.support.playbooks import PROJECT_ROOT

RELEASES = {"0.1.0": "225b939981af7dc79d35153468a307cc9b0f865f", "0.2.0": "63211308e58f96998e37f61686bdafda3e48a0ca"}


def unpack_release(folder: Path, version: str = "0.1.0") -> Path:
    commit = RELEASES[version]
    parts = ["galaxy.yml", "meta", "playbooks", "plugins", "roles", ":!playbooks/collections"]
    archive = ["git", "archive", f"--prefix={COLLECTION}/", f"--output={folder}/release.tar", commit, *parts]
    done = subprocess.run(archive, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=60, check=False)
    if done.returncode:
        pytest.fail(
            f"This test needs the released commit {commit[:7]}, which git cannot read here ({done.stderr.strip()}). "
            "In a shallow clone, run: git fetch --unshallow",
            pytrace=False,
        )
    with tarfile.open(folder / "release.tar") as files:
        files.extractall(folder, filter="data")
    return folder / COLLECTION


def run_released(release: Path, module: str, **arguments):
    """Runs one of the release's modules, in a process where its code comes before the checkout's."""
    done = subprocess.run(
        [sys.executable, "-m", f"ansible_collections.rayops.k8s.plugins.modules.{module}"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}),
        env={**os.environ, "PYTHONPATH": str(release.parents[2])},
        cwd=release,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
