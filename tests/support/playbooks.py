"""Runs real ansible-playbook processes."""

import json
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tests.support.ansible_core import VENV_BIN, ansible_bin

PROJECT_ROOT = Path(__file__).resolve().parents[2]

Playbook = str | Path | list[dict[str, Any]]


def ansible_environment(programs: Path) -> dict[str, str]:
    """The developer's environment without their Ansible settings, for the ansible-core in `programs`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    environment |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "ANSIBLE_NOCOLOR": "1"}
    if programs != VENV_BIN:
        # Only this venv has the collection installed.
        environment["ANSIBLE_COLLECTIONS_PATH"] = str(PROJECT_ROOT / "playbooks/collections")
    return environment


@dataclass(frozen=True)
class PlaybookResult:
    rc: int
    output: str

    @property
    def changed(self) -> int:
        """How many tasks the recap counts as changed."""
        _, found, recap = self.output.rpartition("PLAY RECAP")
        assert found, f"The run has no recap:\n{self.output}"
        return sum(map(int, re.findall(r"\bchanged=(\d+)", recap)))


class RunningPlaybook:
    def __init__(self, argv: list[str], env: dict[str, str], log: Path, check_rc: bool, stdout: Path | None) -> None:
        self._log = log
        self._check_rc = check_rc
        with log.open("a") as file, (stdout or log).open("a") as out:
            self._process = subprocess.Popen(
                argv, cwd=PROJECT_ROOT, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=file, process_group=0
            )

    @property
    def output(self) -> str:
        """What it has printed so far."""
        return self._log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait(self, timeout: float = 840) -> PlaybookResult:
        __tracebackhide__ = True
        try:
            rc = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"The playbook did not end within {timeout} s:\n{self.output}") from None
        assert rc == 0 or not self._check_rc, f"The playbook ended with status {rc}:\n{self.output}"
        return PlaybookResult(rc, self.output)

    def signal_only_the_parent(self, number: int) -> set[int]:
        """Ends ansible-playbook itself, and returns the process groups that it had, where a worker might live on."""
        groups = _process_groups_under(self._process.pid)
        self._process.send_signal(number)
        self._process.wait(timeout=60)
        return groups

    def kill(self) -> None:
        """End the run as a crash would, with no chance to clean up."""
        if not self.running:
            return
        self._check_rc = False
        # Ansible's workers leave the process group. Stopped, it cannot start more while we look for them.
        os.killpg(self._process.pid, signal.SIGSTOP)
        for group in _process_groups_under(self._process.pid):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        self._process.wait(timeout=30)

    def kill_alone(self) -> Callable[[], bool]:
        """Kill only ansible-playbook, as the OOM killer would. Returns a test of whether its workers have ended."""
        self._check_rc = False
        workers = subprocess.check_output(["pgrep", "-P", str(self._process.pid)], text=True, timeout=30).split()
        self._process.kill()
        self._process.wait(timeout=30)
        states = ["ps", "-o", "stat=", "-p", ",".join(workers)]
        return lambda: (
            not subprocess.run(states, capture_output=True, text=True, timeout=30, check=False).stdout.strip("Zs+l \n")
        )


class PlaybookRunner:
    """A playbook is the name of one in playbooks/, a fully qualified name, a path, or a list of tasks."""

    def __init__(self, kubeconfig: str, folder: Path) -> None:
        self.programs = ansible_bin()
        self._kubeconfig = kubeconfig
        self._folder = folder
        self._runs: list[RunningPlaybook] = []

    def __call__(self, playbook: Playbook, /, *cli_args: str, **options: Any) -> PlaybookResult:
        __tracebackhide__ = True
        return self.start(playbook, *cli_args, **options).wait()

    def start(
        self,
        playbook: Playbook,
        /,
        *cli_args: str,
        env: dict[str, str] | None = None,
        check_rc: bool = True,
        stdout: Path | None = None,
        **extra_vars: Any,
    ) -> RunningPlaybook:
        folder = Path(tempfile.mkdtemp(prefix="playbook-", dir=self._folder))
        (folder / "vars.json").write_text(json.dumps(extra_vars, default=os.fspath))
        # An empty file keeps the developer's own settings out.
        (folder / "ansible.cfg").touch()
        environment = {
            **ansible_environment(self.programs),
            "KUBECONFIG": self._kubeconfig,
            "ANSIBLE_CONFIG": str(folder / "ansible.cfg"),
            "ANSIBLE_HOME": str(folder),
            "ANSIBLE_REMOTE_TMP": str(folder / "tmp"),
            "PYTHONUNBUFFERED": "1",
            **(env or {}),
        }
        argv = [str(self.programs / "ansible-playbook"), _locate(playbook, folder), f"-e@{folder / 'vars.json'}"]
        self._runs.append(RunningPlaybook([*argv, *cli_args], environment, folder / "output.log", check_rc, stdout))
        return self._runs[-1]

    def close(self) -> None:
        for run in self._runs:
            run.kill()


def _locate(playbook: Playbook, folder: Path) -> str:
    if isinstance(playbook, list):
        path = folder / "play.yml"
        play = {"hosts": "localhost", "gather_facts": False, "tasks": playbook}
        path.write_text(yaml.safe_dump(json.loads(json.dumps([play], default=os.fspath)), sort_keys=False))
        return str(path)
    shipped = PROJECT_ROOT / "playbooks" / f"{str(playbook).removesuffix('.yml')}.yml"
    return str(shipped if shipped.exists() else playbook)


def _process_groups_under(root: int) -> set[int]:
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,pgid="], text=True, timeout=30)
    processes = [tuple(map(int, line.split())) for line in listing.splitlines()]
    groups, parents = {root}, {root}
    while children := {pid: group for pid, parent, group in processes if parent in parents}:
        groups.update(children.values())
        parents = set(children)
    return groups


def is_any_alive(groups: set[int]) -> bool:
    listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True, timeout=30)
    return any(int(group) in groups and state[0] != "Z" for group, state in map(str.split, listing.splitlines()))
