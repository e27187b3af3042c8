"""The one control group under which the sandbox's Pods run."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tests.sandbox.cache import cache_dir

MOUNT = Path("/sys/fs/cgroup")
#: Ten times a process's, under cgroup v1 and v2. With one process's weight, any busy test would starve all Pods.
CPU_WEIGHT = {"cpu.shares": 10 * 1024, "cpu.weight": 10 * 100}


def name() -> str:
    """Each cache folder has its own sandbox, and so its own group."""
    return f"rayops-k8s-{hashlib.sha256(bytes(cache_dir())).hexdigest()[:8]}"


def hierarchies() -> list[Path]:
    if (MOUNT / "cgroup.controllers").exists():
        return [MOUNT]
    return [path for path in MOUNT.glob("*") if path.is_dir() and not path.is_symlink()]


def create() -> None:
    for hierarchy in hierarchies():
        (hierarchy / name()).mkdir(exist_ok=True)
        for setting, weight in CPU_WEIGHT.items():
            if (hierarchy / name() / setting).exists():
                (hierarchy / name() / setting).write_text(str(weight))
        # Under cgroup v1, a new cpuset is empty and admits no process.
        if hierarchy.name == "cpuset":
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (hierarchy / name() / setting).write_text((hierarchy / setting).read_text())


def remove(group: Callable[[Path], Path] = lambda hierarchy: hierarchy / name()) -> None:
    for hierarchy in hierarchies():
        for folder, _, _ in os.walk(group(hierarchy), topdown=False):
            # A group whose last process is still exiting stays until the next start.
            with suppress(OSError):
                os.rmdir(folder)


def own(hierarchy: Path) -> Path:
    """This process's group."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers.removeprefix("name=") == ("" if hierarchy.name in ("unified", "cgroup") else hierarchy.name):
            return hierarchy / path.lstrip("/")
    return hierarchy
