"""The full sandbox on Linux: a one-node Kubernetes in namespaces of its own, with no Docker and no registry."""

import os
import platform
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.sandbox import cgroups, tools
from tests.sandbox.cache import cache_dir, locked, locked_if_free
from tests.sandbox.cluster import Cluster
from tests.sandbox.commands import progress, run, wait_until
from tests.sandbox.errors import SandboxError
from tests.sandbox.image import ARCHITECTURES, RAY_VERSION, pause_archive, ray_archive, ray_image
from tests.sandbox.image_store import ImageStore
from tests.sandbox.isolation import NODE_NAME, UNSHARE

PROJECT_ROOT = Path(__file__).resolve().parents[2]


class NativeCluster(Cluster):
    def image_for(self, version: str) -> str:
        self._store().load_if_missing(ray_image(version), lambda: ray_archive(version))
        return ray_image(version)

    def tag(self, name: str) -> None:
        self._store().tag(self.image, name)

    def is_ready(self) -> bool:
        if not is_running():
            log = (self.folder / "logs/sandbox.log").read_text(errors="replace")[-3000:]
            raise SandboxError(f"The sandbox stopped. Its logs are in {self.folder / 'logs'}.\n{log}")
        if not (self.folder / "node.pid").exists():
            return False
        node = self.api.poll(f"/api/v1/nodes/{NODE_NAME}")
        # A node is born with the taint `not-ready`.
        return bool(node) and not node["spec"].get("taints") and self.has_usable_accounts()

    def _store(self) -> ImageStore:
        return ImageStore("nsenter", "--mount", "--pid", f"--target={(self.folder / 'node.pid').read_text()}")


def folder() -> Path:
    return cache_dir() / "run"


def obstacle() -> str | None:
    """Why it cannot run here, if so."""
    if sys.platform != "linux" or platform.machine() not in ARCHITECTURES:
        return "it needs Linux on x86-64 or 64-bit Arm"
    if os.geteuid() != 0:
        return "it needs root"
    if not shutil.which("apt-get"):
        return "it needs apt-get, as on Debian or Ubuntu"
    if not cgroups.hierarchies() or not all(os.access(path, os.W_OK) for path in cgroups.hierarchies()):
        return f"it needs to write to {cgroups.MOUNT}"
    try:
        run(*UNSHARE, "true")
    except (SandboxError, FileNotFoundError):
        return "it needs the right to create namespaces, which a container has only if it is privileged"
    return None


def is_running() -> bool:
    with locked_if_free("supervisor", shared=True) as free:
        return not free


def connect() -> NativeCluster:
    return NativeCluster(folder(), tools.control_plane_bin())


def start() -> NativeCluster:
    """Start it unless it runs already, and wait until it can run Ray."""
    if not is_running():
        _prepare()
        _launch()
    cluster = connect()
    wait_until(cluster.is_ready, f"the sandbox's node (see {folder() / 'logs'})", 300)
    cluster.image_for(RAY_VERSION)
    return cluster


def stop() -> None:
    if is_running():
        with suppress(ProcessLookupError):
            os.kill(int((folder() / "supervisor.pid").read_text()), signal.SIGTERM)
        wait_until(lambda: not is_running(), "the sandbox to stop", 120)


def build() -> None:
    """Fill the cache with all that `make test` needs. Images of other Ray versions are built on first use."""
    _prepare()


def _prepare() -> None:
    tools.install_host_programs()
    with ThreadPoolExecutor() as pool:
        steps = [tools.control_plane_bin, tools.node_prefix, tools.containerd_bin, pause_archive]
        for future in [*map(pool.submit, steps), pool.submit(ray_archive, RAY_VERSION)]:
            future.result()


def _launch() -> None:
    progress("starting Kubernetes")
    # The supervisor inherits this lock and holds it for life, which tells more than a process id could.
    with locked("supervisor") as lock:
        shutil.rmtree(folder(), ignore_errors=True)
        folder().mkdir(mode=0o700)
        (folder() / "logs").mkdir()
        with (folder() / "logs/sandbox.log").open("w") as log:
            supervisor = subprocess.Popen(
                [sys.executable, "-m", "tests.sandbox.supervisor", str(folder()), str(lock.fileno())],
                cwd=PROJECT_ROOT,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        (folder() / "supervisor.pid").write_text(str(supervisor.pid))
