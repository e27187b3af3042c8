"""Keeps a node's mounts, kernel settings and traffic away from the host. Runs inside the sandbox's namespaces."""

import os
import socket
from pathlib import Path

from tests.sandbox.cache import cache_dir
from tests.sandbox.commands import run
from tests.sandbox.components import SERVICE_NETWORK

NODE_NAME = "sandbox"
NODE_ADDRESS = "10.244.0.1"
POD_NETWORK = "10.244.0.0/16"
BRIDGE = "cni0"
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]

# The kubelet, containerd and the network plugins write to fixed paths in these.
PRIVATE_FOLDERS = ["/run", "/var/lib", "/var/log"]
# The kubelet sets these at start, and they belong to no namespace.
GLOBAL_SYSCTLS = [
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
]


def isolate() -> None:
    """Leaves only loopback. Nothing links it to the host's network, so no packet can leave."""
    if os.getpid() != 1:
        raise RuntimeError("isolate() would rearrange the host: it must run as process 1 of new namespaces")
    _hide_host_folders()
    _hide_global_sysctls()
    socket.sethostname(NODE_NAME)
    run("ip", "link", "set", "lo", "up")


def _hide_host_folders() -> None:
    cache = cache_dir()
    os.chdir(cache)
    for folder in PRIVATE_FOLDERS:
        run("mount", "--no-mtab", "--types=tmpfs", "--options=mode=755", "tmpfs", folder)
    if not cache.exists():
        # It lies in a folder that was just hidden, as a build user's home in /var/lib does.
        cache.mkdir(parents=True)
        run("mount", "--no-canonicalize", "--bind", ".", cache)
    # unshare has cut the ties to the host's mounts. Within the sandbox, the kubelet needs them to propagate.
    run("mount", "--make-rshared", "/")


def _hide_global_sysctls() -> None:
    for folder in ("fs", "kernel", "vm"):
        run("mount", "--bind", "--read-only", f"/proc/sys/{folder}", f"/proc/sys/{folder}")
    for name in GLOBAL_SYSCTLS:
        real, copy = Path("/proc/sys", name), Path("/run", name.replace("/", "."))
        if real.exists():
            copy.write_text(real.read_text())
            run("mount", "--bind", copy, real)


def build_network() -> None:
    """One bridge and no default route."""
    # Without an address of its own a bridge borrows a Pod's, and changes it when that Pod goes.
    run("ip", "link", "add", BRIDGE, "address", "02:00:0a:f4:00:01", "type", "bridge")
    run("ip", "address", "add", f"{NODE_ADDRESS}/16", "dev", BRIDGE)
    run("ip", "link", "set", BRIDGE, "up")
    run("ip", "route", "add", SERVICE_NETWORK, "dev", BRIDGE)
