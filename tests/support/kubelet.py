"""A stand-in for the scheduler and the kubelet, for a control plane that has neither."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import urllib3

from tests.sandbox.api import ApiError, Object
from tests.sandbox.server import Server
from tests.support import pod_status
from tests.support.kube import Kube

NODE_NAME = "stand-in"
POLL_INTERVAL = 0.05
# Gone, changed meanwhile, or an API server that is restarting. The next round sees how things stand.
TRANSIENT_STATUSES = {403, 404, 409, 429, 500, 503, 504}


@contextmanager
def stand_in_node(server: Server) -> Iterator[None]:
    # Bound, so that no other program can take the port, but not listening, so that it refuses at once.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": reserved.getsockname()[1]}},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        server.api.request("POST", "/api/v1/nodes", {"metadata": {"name": NODE_NAME}, "status": status})
        yield


class Kubelet:
    """Starts each new Pod of a namespace once, when it has no scheduling gate, and finishes deletions.

    start_pods        While False, new Pods stay unscheduled.
    finish_deletions  While False, deleted Pods that were started stay terminating.
    hold_deletions    The names of Pods that stay terminating in any case.
    exit_code         Where it is set, a deleted Pod first ends with it, as under a real kubelet.
    status_for        Gives a new Pod's status. Where it is None or returns None, the Pod becomes ready.
    address_for       Gives a Pod's IP. Where it returns None, the status keeps its own.
    """

    def __init__(self, kube: Kube, interval: float = POLL_INTERVAL) -> None:
        self._interval = interval
        self.start_pods = True
        self.finish_deletions = True
        self.hold_deletions: set[str] = set()
        self.exit_code: int | None = None
        self.status_for: Callable[[Object], Object | None] | None = None
        self.address_for: Callable[[Object], str | None] = lambda pod: None
        self._kube = kube
        self._started: set[str] = set()
        #: By UID, the version at which a Pod was last seen gated.
        self._gated: dict[str, str] = {}
        # Keeps the background thread from overwriting a status that the test has just set.
        self._lock = threading.Lock()
        self._stop = threading.Event()
        #: Listing the Pods in every round would keep the API server busy.
        self._listed: list[Object] = []
        self._has_changed = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="stand-in kubelet", daemon=True)

    def __enter__(self) -> "Kubelet":
        self._thread.start()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(timeout=60)
        if self._error:
            raise self._error

    def set_status(self, name: str, status: Object) -> None:
        """Replace a Pod's whole status. The background thread then leaves it as it is."""
        with self._lock:
            pod = self._kube.get("pods", name)
            assert pod, f"There is no Pod {name}"
            self._write_status(pod, status)

    def _watch(self) -> None:
        while not self._stop.wait(self._interval):
            with suppress(urllib3.exceptions.HTTPError, ApiError, OSError):
                for _ in self._kube.watch("pods", seconds=10):
                    self._has_changed.set()
            self._has_changed.set()

    def _work(self) -> None:
        while not self._stop.wait(self._interval):
            try:
                for pod in self._pods_to_tend():
                    with self._lock:
                        self._tend(pod)
            except urllib3.exceptions.HTTPError:
                continue
            except Exception as error:  # noqa: BLE001 (raised again in the test's thread)
                if not (isinstance(error, ApiError) and error.status in TRANSIENT_STATUSES):
                    self._error = error
                    return

    def _pods_to_tend(self) -> Iterator[Object]:
        """Whole Pods are fetched only where there is work, which keeps an idle round cheap with a thousand of them."""
        path = self._kube.path("pods")
        if self._has_changed.is_set() or any(self._has_work(item["metadata"]) for item in self._listed):
            self._has_changed.clear()
            self._listed = self._kube.list_metadata("pods")
        for item in self._listed:
            if self._stop.is_set():
                return
            if self._has_work(item["metadata"]):
                yield self._kube.request("GET", f"{path}/{item['metadata']['name']}")

    def _has_work(self, metadata: Object) -> bool:
        if "deletionTimestamp" in metadata:
            # With no grace left, only a finalizer holds the Pod.
            finishes = self.finish_deletions and metadata["name"] not in self.hold_deletions
            return finishes and bool(metadata.get("deletionGracePeriodSeconds"))
        is_still_gated = self._gated.get(metadata["uid"]) == metadata["resourceVersion"]
        return self.start_pods and metadata["uid"] not in self._started and not is_still_gated

    def _tend(self, pod: Object) -> None:
        if not self._has_work(pod["metadata"]):
            return
        if "deletionTimestamp" in pod["metadata"]:
            if self.exit_code is not None:
                self._write_status(pod, pod_status.stopped(pod, self.exit_code))
            self._kube.delete("pods", pod["metadata"]["name"], grace=0)
        elif pod["spec"].get("schedulingGates"):
            self._gated[pod["metadata"]["uid"]] = pod["metadata"]["resourceVersion"]
        else:
            chosen = self.status_for(pod) if self.status_for else None
            self._write_status(pod, chosen or pod_status.ready(pod))

    def _write_status(self, pod: Object, status: Object) -> None:
        name = pod["metadata"]["name"]
        conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", [])}
        if not pod["spec"].get("nodeName") and conditions.get("PodScheduled") != "False":
            binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": _node_for(pod)}}
            self._kube.request("POST", f"{self._kube.path('pods')}/{name}/binding", binding)
        if "podIP" in status and (address := self.address_for(pod)):
            status = {**status, "podIP": address, "podIPs": [{"ip": address}]}
        self._kube.patch("pods", name, [{"op": "replace", "path": "/status", "value": status}], "status")
        self._started.add(pod["metadata"]["uid"])


def _node_for(pod: Object) -> str:
    """The first node that the Pod need not keep off. The API server knows only the first."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms") or [{}]
    rules = [*terms[0].get("matchExpressions", ()), *terms[0].get("matchFields", ())]
    avoided = {name for rule in rules if rule["operator"] == "NotIn" for name in rule["values"]}
    return next(node for node in (NODE_NAME, "elsewhere", "third") if node not in avoided)
