"""Runs a command with a Docker engine at hand: python -m tests.sandbox.engine COMMAND...

Where none is running, the command gets a private one with no route out, which ends with it and leaves nothing behind.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.sandbox import cgroups, kind, native, tools
from tests.sandbox.cache import cache_dir, locked
from tests.sandbox.commands import SYSTEM_PATH, progress, run
from tests.sandbox.errors import SandboxError
from tests.sandbox.image import RAY_VERSION, ray_archive
from tests.sandbox.isolation import UNSHARE, isolate
from tests.sandbox.node_image import NODE_IMAGE, node_archive
from tests.sandbox.processes import ProcessGroup

_SOCKET, _CONTAINERD_SOCKET = "/run/docker.sock", "/run/containerd/containerd.sock"
_INSIDE = "--as-process-1"
#: The group that may use the private engine, as `docker` may use an ordinary one.
GROUP = "nogroup"


def folder() -> Path:
    return cache_dir() / "engine"


def build() -> None:
    tools.install_host_programs()
    with ThreadPoolExecutor() as pool:
        steps = [tools.kind_bin, tools.docker_bins, node_archive, lambda: ray_archive(RAY_VERSION)]
        for future in list(map(pool.submit, steps)):
            future.result()


def main(command: list[str]) -> int:
    if not kind.obstacle():
        return subprocess.call(command)
    if obstacle := native.obstacle():
        raise SandboxError(f"No Docker engine is running, and a private one cannot: {obstacle}.")
    build()
    with locked("engine"):
        _clean_up()
        folder().mkdir()
        try:
            # setpriv takes the namespaces down even if this process is killed outright.
            inside = [sys.executable, "-m", "tests.sandbox.engine", _INSIDE, *command]
            return subprocess.call(["setpriv", "--pdeathsig=KILL", *UNSHARE, *inside])
        finally:
            _clean_up()


def _cgroup() -> str:
    return f"{cgroups.name()}-engine"


def _clean_up() -> None:
    shutil.rmtree(folder(), ignore_errors=True)
    cgroups.remove(lambda hierarchy: cgroups.own(hierarchy) / _cgroup())


def _as_process_1(command: list[str]) -> int:
    """When it ends, the kernel ends every other process in the namespaces, and drops their mounts and networks."""
    here, docker = Path.cwd(), ":".join(map(str, tools.docker_bins()))
    daemons = f"{docker}:{tools.containerd_bin()}:{tools.node_prefix() / 'bin'}:{SYSTEM_PATH}"
    os.environ.pop("DOCKER_CONTEXT", None)
    os.environ.update(DOCKER_HOST=f"unix://{_SOCKET}", DOCKER_CONFIG="/run/docker-client")
    os.environ.update(RAYOPS_KIND_IMAGE=NODE_IMAGE, RAYOPS_KIND_ARCHIVE=str(ray_archive(RAY_VERSION)))
    os.environ["PATH"] = f"{docker}:{os.environ['PATH']}:{SYSTEM_PATH}"
    isolate()
    os.umask(0o022)
    # Docker hands the host's name servers to its containers, and would create the /lib/modules that kind mounts.
    _add_privately("/etc", {"resolv.conf": "nameserver 127.0.0.1\n", "docker/daemon.json": "{}"})
    _add_privately("/usr/lib", {"modules/.keep": ""})
    progress("starting a private Docker engine")
    processes = ProcessGroup(folder(), daemons)
    unused = '["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]'
    (folder() / "containerd.toml").write_text(f"version = 2\ndisabled_plugins = {unused}\n")
    processes.start(["containerd", "--config=containerd.toml", f"--root={folder() / 'containerd'}"])
    processes.wait_until(Path(_CONTAINERD_SOCKET).exists, "containerd")
    where = [f"--containerd={_CONTAINERD_SOCKET}", f"--data-root={folder() / 'docker'}", f"--host=unix://{_SOCKET}"]
    # A relative group keeps the nodes under whatever limits this process has.
    limits = ["--exec-opt=native.cgroupdriver=cgroupfs", f"--cgroup-parent={_cgroup()}"]
    processes.start(["dockerd", *where, *limits, f"--group={GROUP}", "--dns=127.0.0.1"])
    processes.wait_until(lambda: not kind.obstacle(), "Docker")
    run("docker", "load", "--input", node_archive(), timeout=900)

    child = subprocess.Popen(command, cwd=here)
    while True:
        # Orphans, such as containerd's shims, are handed to process 1 and must be reaped.
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


def _add_privately(place: str, files: dict[str, str]) -> None:
    """In these namespaces, the folder has the files too, and what is written to it does not reach the host."""
    upper, work = (Path("/run/overlays", place.lstrip("/"), part) for part in ("upper", "work"))
    work.mkdir(parents=True)
    for name, content in files.items():
        (upper / name).parent.mkdir(parents=True, exist_ok=True)
        (upper / name).write_text(content)
    run("mount", "--types=overlay", f"--options=lowerdir={place},upperdir={upper},workdir={work}", "overlay", place)


if __name__ == "__main__":
    try:
        first, *rest = sys.argv[1:] or sys.exit(__doc__)
        sys.exit(_as_process_1(rest) if first == _INSIDE else main([first, *rest]))
    except SandboxError as error:
        sys.exit(str(error))
