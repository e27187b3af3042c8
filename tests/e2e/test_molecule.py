"""`molecule test`, for the scenario that runs on the sandbox."""

import re

import pytest

from tests.support.commands import run_in
from tests.support.playbooks import PROJECT_ROOT

STEPS = ["create", "prepare", "converge", "idempotence", "side_effect", "verify", "cleanup", "destroy"]


@pytest.mark.extended
def test_the_default_scenario_passes_and_leaves_the_sandbox_to_others(server, tmp_path):
    assert server.image in (PROJECT_ROOT / "extensions/molecule/lifecycle/vars/common.yml").read_text()
    holds = set(server.folder.glob("pinned*"))
    env = {"MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path / "molecule"), "NO_COLOR": "1"}
    done = run_in(tmp_path, "molecule", "test", env=env, cwd=PROJECT_ROOT)
    assert re.findall(r"\[default . (\w+)\] Executed: Successful", done.stdout + done.stderr) == STEPS
    assert set(server.folder.glob("pinned*")) <= holds
    assert server.api.poll("/readyz")
