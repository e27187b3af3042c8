"""The test's handle on the Ray of every cluster in its namespace."""

import threading
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.stand_in_ray.head import SERVE_PORT, Head, ray_process
from tests.support.stand_in_ray.network import pod_network
from tests.support.waiting import eventually

#: The API server proxies to no loopback address, so heads get one that is reserved for documentation.
_HEAD_NETWORK = "203.0.113"


class Request(NamedTuple):
    cluster: str
    #: "proxy" from the API server, "exec" from inside the head, or "direct" from the keeper.
    route: str
    method: str
    path: str
    status: int


class StandInRay:
    """
    submissions    Every Job that a head has taken, oldest first.
    on_submit      Called with each new Job, before Ray answers.
    serve_configs  Every Serve config that a head has taken.
    drains         Every request to drain a node.
    requests       Every request that a head has answered.
    version        What every head says that its Ray is.
    replica_cpus   What a Serve replica takes of a worker's one CPU.
    ended          By "actors" and "placement_groups", how many have come and gone. Ray's lists count them.
    dropped        The routes whose packets are dropped. Each attempt is noted in `dropped_connections`.
                   With "agent" in it, the port of the nodes' agents refuses every connection.
    silent         The clusters whose heads take requests, and answer only once they have left this set.
                   `unanswered` has the cluster and route of each request that waits.
    answers        By Pod, what its proxy has counted: by application and status, the requests and their milliseconds.
    application    Called with the head, method, URL, headers and body of a request to an application.
    bytes_sent     In the bodies of all answers.
    """

    def __init__(self, kube):
        self.submissions = []
        self.on_submit = lambda job: None
        self.serve_configs = []
        self.drains = []
        self.requests = []
        self.bytes_sent = 0
        self.dropped = set()
        self.dropped_connections = []
        self.silent = set()
        self.unanswered = []
        self.version = "2.61.0"
        self.replica_cpus = 0.1
        self.ended = {"actors": 0, "placement_groups": 0}
        self.work = {}
        self.answers = {}
        self.application = lambda *_: (200, "Hello")
        self.loading_outcome = ("RUNNING", "")
        self._kube = kube
        self._head_pods = []
        self._heads = {}
        self._lock = threading.RLock()

    def job(self, number=1):
        """Waits for that submission."""
        return eventually(lambda: self.submissions[number - 1 :], interval=0.05)[0]

    def hold_serve(self):
        """From now on, a new or changed application stays DEPLOYING."""
        self._set_loading_outcome("DEPLOYING", "")

    def release_serve(self):
        self._set_loading_outcome("RUNNING", "")

    def fail_serve(self, message):
        """Fails the applications that are held, and those to come."""
        self._set_loading_outcome("DEPLOY_FAILED", message)

    def serves(self, cluster):
        """Whether the cluster's head runs, and all of its applications do."""
        heads = self._kube.list("pods", f"ray.io/cluster={cluster},ray.io/node-type=head")
        with self._lock:
            return any(head.serve.is_running for pod in heads if (head := self._heads.get(ray_process(pod))))

    def head(self, cluster):
        (pod,) = self._kube.list("pods", f"ray.io/cluster={cluster},ray.io/node-type=head")
        return self.head_at(pod["status"]["podIP"])

    def put_work(self, pod, kind="task", name="work", namespace="default"):
        """`kind` is task, actor or placement_group."""
        self.work.setdefault(pod, []).append((f"{kind}s", name, namespace))

    def end_work(self, pod):
        """A node that is draining then leaves."""
        self.work.pop(pod, None)

    def _set_loading_outcome(self, status, message):
        with self._lock:
            self.loading_outcome = (status, message)
            for head in self._heads.values():
                head.serve.end_loading(status, message)

    # The rest is for the stand-in kubelet and the network.

    def counters(self, pod):
        return dict(self.answers.get(pod, {}))

    def assign_address(self, pod):
        name = pod["metadata"]["name"]
        if pod["metadata"].get("labels", {}).get("ray.io/node-type") == "head" and name not in self._head_pods:
            self._head_pods.append(name)
        return self.address_of(name)

    def address_of(self, pod):
        return f"{_HEAD_NETWORK}.{self._head_pods.index(pod) + 1}" if pod in self._head_pods else None

    def head_at(self, address):
        name = next((name for name in self._head_pods if self.address_of(name) == address), None)
        pod = name and self._kube.get("pods", name)
        if not (process := pod and ray_process(pod)):
            return None
        with self._lock:
            if process not in self._heads:
                self._heads[process] = Head(self, self._kube, pod)
            return self._heads[process]

    def answer(self, address, port, route, method, url, headers, body):
        if not (head := self.head_at(address)):
            return None
        if head.cluster in self.silent:
            self.unanswered.append((head.cluster, route))
            eventually(lambda: head.cluster not in self.silent, timeout=600)
            self.unanswered.remove((head.cluster, route))
        with self._lock:
            status, content = head.answer(method, url, headers, body, port)
            if port == SERVE_PORT and url != "/-/healthz":
                key = head.serve.config["applications"][0]["name"], status
                count, milliseconds = self.answers.setdefault(head.pod, {}).get(key, (0, 0))
                self.answers[head.pod][key] = count + 1, milliseconds + 1
            self.requests.append(Request(head.cluster, route, method, url.partition("?")[0], status))
        return status, content


@contextmanager
def stand_in_ray(server, kube, kubelet):
    ray = StandInRay(kube)
    kubelet.address_for = ray.assign_address
    with pod_network(server, ray):
        try:
            yield ray
        finally:
            ray.silent.clear()
