"""Process 1 of the full sandbox. When it ends, the kernel ends every other process in there."""

import os
import socket
import sys
from pathlib import Path

from tests.sandbox import components, node_config
from tests.sandbox.commands import SYSTEM_PATH
from tests.sandbox.image import PAUSE_IMAGE, pause_archive
from tests.sandbox.image_store import ImageStore
from tests.sandbox.isolation import NODE_ADDRESS, build_network, isolate
from tests.sandbox.processes import ProcessGroup
from tests.sandbox.relay import start_relay
from tests.sandbox.server import Server
from tests.sandbox.tools import containerd_bin, control_plane_bin, node_prefix

API_PORT, ETCD_PORT, ETCD_PEER_PORT = 6443, 2379, 2380


def main(folder: Path, listener: socket.socket) -> None:
    tools, node_tools = control_plane_bin(), node_prefix()
    os.environ["PATH"] = f"{containerd_bin()}:{tools}:{node_tools / 'bin'}:{SYSTEM_PATH}"
    isolate()
    build_network()
    start_relay(listener, (NODE_ADDRESS, API_PORT))
    processes = ProcessGroup(folder, os.environ["PATH"])

    processes.start(components.etcd(tools, ETCD_PORT, ETCD_PEER_PORT))
    processes.start(components.api_server(tools, NODE_ADDRESS, API_PORT, ETCD_PORT))
    processes.start(node_config.containerd(folder, node_tools / "lib/cni"))
    processes.wait_until(Path(node_config.CONTAINERD_SOCKET).exists, "containerd")
    store = ImageStore()
    store.remove_containers()
    store.load_if_missing(PAUSE_IMAGE, pause_archive)

    api = Server(folder, tools, kubeconfig="component.kubeconfig").api
    processes.wait_until(lambda: api.poll("/readyz"), "the API server")
    processes.start(components.controller_manager(tools))
    processes.start(["kube-scheduler", *components.CLIENT_FLAGS])
    processes.start(node_config.kubelet(folder))
    processes.start(node_config.kube_proxy())
    processes.start(node_config.coredns(folder))

    while True:
        # Orphans, such as containerd's shims, are handed to process 1 and must be reaped.
        orphan = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        processes.check()
        if orphan:
            os.waitpid(orphan.si_pid, 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
