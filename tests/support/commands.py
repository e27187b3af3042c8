"""Runs Ansible's other programs as a user would, in a folder of their own and with none of the developer's settings."""

import subprocess
from pathlib import Path

from tests.support.ansible_core import ansible_bin
from tests.support.playbooks import ansible_environment


def run_in(
    folder: Path, *argv: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None, check_rc: bool = True
) -> subprocess.CompletedProcess[str]:
    __tracebackhide__ = True
    (folder / "ansible.cfg").touch()
    environment = {
        **ansible_environment(ansible_bin()),
        "ANSIBLE_CONFIG": str(folder / "ansible.cfg"),
        "ANSIBLE_HOME": str(folder / "ansible-home"),
        **(env or {}),
    }
    done = subprocess.run(
        argv, cwd=cwd or folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 or not check_rc, f"{argv} ended with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done
