"""The real Kueue beside a control plane, listening on loopback only, and the queues that tests put in it."""

import base64
import json
import socket
from contextlib import ExitStack, closing, contextmanager
from fractions import Fraction

import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.quantity import parse_quantity
from tests.sandbox.api import ApiError
from tests.sandbox.peers import kueue
from tests.sandbox.processes import ProcessGroup
from tests.support.kube import Kube
from tests.support.waiting import eventually
from tests.support.webhook import loopback_certificate

API = "kueue.x-k8s.io/v1beta2"
#: Kueue reads a key pair from a fixed place, so it gets an /etc of its own, in a mount namespace.
_WITH_OWN_ETC = """
mount -t tmpfs none /etc && mkdir -p /etc/kueue/metrics && ln -s "$PWD/certs" /etc/kueue/metrics/certs && exec "$@"
"""


@contextmanager
def running_kueue(server, folder, frameworks=("pod",)):
    """The CRD of each framework has to be there."""
    peer, kube = kueue(), Kube(server, "default")
    webhook_port, health_port = _free_ports(2)
    (folder / "certs").mkdir()
    certificate = loopback_certificate(folder)[1]
    for name in ("tls.crt", "tls.key"):
        (folder / "certs" / name).symlink_to(folder / "loopback.pem")
    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": "kueue-system",
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health_port}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(folder / "certs")},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
        "featureGates": {"VisibilityOnDemand": False},
        "integrations": {"frameworks": list(frameworks)},
    }
    (folder / "kueue.json").write_text(json.dumps(configuration))
    server.kubectl("create", "-f", str(peer.config / "components/crd/bases"))
    server.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
    with closing(ProcessGroup(folder)) as processes:
        argv = [str(peer.program), f"--config={folder / 'kueue.json'}", f"--kubeconfig={server.kubeconfig}"]
        processes.start(["unshare", "--map-root-user", "--mount", "sh", "-c", _WITH_OWN_ETC, "sh", *argv])
        for hooks in yaml.safe_load_all((peer.config / "components/webhook/manifests.yaml").read_text()):
            kube.create(_on_loopback(hooks, webhook_port, certificate))
        processes.wait_until(lambda: _answers(kube), "Kueue's webhooks")
        _await_garbage_collector(kube)
        yield


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def _on_loopback(hooks, port, certificate):
    for hook in hooks["webhooks"]:
        url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
        hook["clientConfig"] = {"url": url, "caBundle": base64.b64encode(certificate).decode()}
    return hooks


def _answers(kube):
    metadata = {"name": "probe", "labels": {"kueue.x-k8s.io/queue-name": "probe"}}
    pod = {"metadata": metadata, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    try:
        return kube.request("POST", f"{kube.path('pods')}?dryRun=All", pod)["spec"].get("schedulingGates")
    except ApiError:
        return False


def _await_garbage_collector(kube):
    """It frees a Workload's quota, and learns of a new kind only every 30 s."""
    gone = {"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "00000000-0000-4000-8000-000000000000"}
    metadata = {"name": "probe", "ownerReferences": [gone]}
    kube.create({"apiVersion": API, "kind": "LocalQueue", "metadata": metadata, "spec": {"clusterQueue": "none"}})
    eventually(lambda: not kube.get("localqueues", "probe"), timeout=90)


class Queue:
    """A ClusterQueue of the namespace's own, and a LocalQueue that leads to it. Amounts are in thousandths of a CPU."""

    def __init__(self, kube, name="team"):
        self._kube, self._name = kube, kube.namespace
        self._create("ResourceFlavor", self._name)
        preemption = {"withinClusterQueue": "LowerPriority"}
        self._create("ClusterQueue", self._name, spec={"namespaceSelector": {}, "preemption": preemption})
        self.add_local_queue(name)

    def add_local_queue(self, name):
        self._create("LocalQueue", name, spec={"clusterQueue": self._name})

    def allow(self, cpu):
        quotas = [{"name": "cpu", "nominalQuota": f"{cpu}m"}, {"name": "memory", "nominalQuota": "1Ti"}]
        group = {"coveredResources": ["cpu", "memory"], "flavors": [{"name": self._name, "resources": quotas}]}
        self._kube.patch("clusterqueues", self._name, {"spec": {"resourceGroups": [group]}})
        eventually(lambda: self._status().get("flavorsReservation"))

    def priority_class(self, value):
        self._create("WorkloadPriorityClass", f"{self._name}-{value}", value=value)
        return f"{self._name}-{value}"

    def taken(self):
        flavors = self._status().get("flavorsReservation", ())
        totals = (one["total"] for flavor in flavors for one in flavor["resources"] if one["name"] == "cpu")
        return sum(map(parse_quantity, totals), Fraction(0)) * 1000

    def _status(self):
        return self._kube.get("clusterqueues", self._name).get("status", {})

    def _create(self, kind, name, **fields):
        self._kube.create({"apiVersion": API, "kind": kind, "metadata": {"name": name}, **fields})
