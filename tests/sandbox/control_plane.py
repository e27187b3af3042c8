"""etcd, the API server and a few controllers on loopback: Kubernetes with no nodes, and with no need for root."""

import json
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.sandbox import components
from tests.sandbox.credentials import write_credentials
from tests.sandbox.errors import SandboxError
from tests.sandbox.processes import ProcessGroup
from tests.sandbox.server import Server
from tests.sandbox.tools import control_plane_bin

# None of these looks at nodes, so Pods on a stand-in node are neither evicted nor collected.
CONTROLLERS = [
    "clusterrole-aggregation-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "persistentvolumeclaim-protection-controller",
    "resourcequota-controller",
    "serviceaccount-controller",
    "serviceaccount-token-controller",
]
PORT_ATTEMPTS = 3
NODES_SOCKET = "the-sandbox-has-no-nodes"


class ControlPlane(Server):
    def __init__(self, folder: Path, tools: Path, processes: ProcessGroup) -> None:
        super().__init__(folder, tools)
        self._processes = processes
        port, etcd_port, peer_port = _free_ports(3)
        url = f"https://127.0.0.1:{port}"
        write_credentials(folder, url, url, ["127.0.0.1"])
        components.write_audit_policy(folder)
        self._etcd = components.etcd(tools, etcd_port, peer_port)
        self._api_server = [
            *components.api_server(tools, "127.0.0.1", port, etcd_port),
            # A loopback address is not valid as the endpoint of the `kubernetes` Service.
            "--endpoint-reconciler-type=none",
            f"--egress-selector-config-file={_write_dead_end(folder)}",
        ]
        self._controllers = [*components.controller_manager(tools), f"--controllers={','.join(CONTROLLERS)}"]

    def start(self) -> None:
        self._processes.start(self._etcd)
        self._start_api_server()
        self._processes.start(self._controllers)
        self._processes.wait_until(self.has_usable_accounts, "the controller manager")

    def restart_api_server(self) -> None:
        """Kill the API server, which drops every connection, and return once a new one is ready on the same port."""
        self._processes.kill("kube-apiserver")
        self._start_api_server()

    @contextmanager
    def running_deployments(self) -> Iterator[None]:
        """Otherwise no Deployment gets Pods, which keeps the keeper's out of the tests that count Ray's."""
        controllers = "--controllers=deployment-controller,replicaset-controller"
        with closing(ProcessGroup(self.folder)) as processes:
            processes.start([*self._controllers[:-1], controllers])
            yield

    def _start_api_server(self) -> None:
        self._processes.start(self._api_server)
        self._processes.wait_until(lambda: self.api.poll("/readyz"), "the API server")


@contextmanager
def control_plane() -> Iterator[ControlPlane]:
    tools = control_plane_bin()
    for attempt in range(1, PORT_ATTEMPTS + 1):
        with (
            tempfile.TemporaryDirectory(prefix="rayops-control-plane-") as folder,
            closing(ProcessGroup(Path(folder))) as processes,
        ):
            server = ControlPlane(Path(folder), tools, processes)
            try:
                server.start()
            except SandboxError as error:
                # Another process can take a port between our choosing it and the server's binding it.
                if "address already in use" in str(error) and attempt < PORT_ATTEMPTS:
                    continue
                raise
            yield server
            return


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _write_dead_end(folder: Path) -> Path:
    """Route the API server's calls to nodes, Pods and Services to a socket that exists only while a stand-in listens.

    It then dials nothing, whatever addresses a test writes into those objects.
    """
    connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": NODES_SOCKET}}}
    config = {
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    }
    path = folder / "egress.json"
    path.write_text(json.dumps(config))
    return path
