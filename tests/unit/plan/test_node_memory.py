import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.node_memory import NodeMemory
from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import Nodes
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import DrainMark, Pod, PodIndex


def pod(number, **fields):
    given = {"ip": f"10.0.0.{number}", "is_head": not number, "is_ready": True, "phase": "Running", **fields}
    return Pod(f"pod-{number}", f"uid-{number}", **given)


PODS = {number: pod(number) for number in range(60)}
DRAINING = pod(1, drain=DrainMark("node-1", "outdated", accepted=True))


class Ray:
    def __init__(self, pods):
        #: By id, the Pod's name and the address.
        self.nodes = {f"node-{number}": (one.name, one.ip) for number, one in pods.items()}
        self.asked = []

    def list_all(self):
        self.asked.append("all")
        addresses = {node: address for node, (_, address) in self.nodes.items()}
        return Nodes({name: node for node, (name, _) in self.nodes.items()}, 0, addresses)

    def nodes_at(self, address):
        self.asked.append(address)
        return [node for node, (_, at) in self.nodes.items() if at == address]


@pytest.mark.parametrize(
    ("pods", "nodes", "asked"),
    [
        pytest.param({}, {}, [], id="nothing has changed"),
        pytest.param({1: DRAINING}, {}, ["10.0.0.1"], id="draining"),
        pytest.param({1: DRAINING}, {"node-1": None}, ["10.0.0.1"], id="drained"),
        pytest.param({99: pod(99)}, {"new": ("pod-99", "10.0.0.99")}, ["10.0.0.99"], id="a new Pod"),
        pytest.param({99: pod(99)}, {}, ["10.0.0.99", "all"], id="one that is yet to join"),
        pytest.param({99: pod(99)}, {"new": ("pod-99", "a-name")}, ["10.0.0.99", "all"], id="one with a name"),
        pytest.param({1: DRAINING}, {"node-1": None, "new": ("pod-1", "10.0.0.1")}, ["10.0.0.1", "all"], id="rejoined"),
        pytest.param({1: None, 99: pod(99, ip="10.0.0.1")}, {}, ["10.0.0.1", "all"], id="an address has passed on"),
        pytest.param({0: pod(0, created=9.0)}, {}, ["all"], id="the head has restarted"),
    ],
)
def test_it_asks_only_what_it_must_and_agrees_with_the_whole_list(pods, nodes, asked):
    memory, ray = NodeMemory(), Ray(PODS)
    memory.recall(PodIndex.of(PODS.values()), ray.list_all, ray.nodes_at)
    ray.nodes, ray.asked = {node: where for node, where in {**ray.nodes, **nodes}.items() if where}, []

    found = memory.recall(PodIndex.of(filter(None, {**PODS, **pods}.values())), ray.list_all, ray.nodes_at)

    assert (list(ray.asked), found) == (asked, ray.list_all())


@pytest.mark.parametrize(
    "pods", [{0: pod(0), 1: pod(1)}, {**PODS, 2: pod(2, ip="10.0.0.1")}], ids=["few Pods", "host networking"]
)
def test_it_always_lists(pods):
    memory, ray = NodeMemory(), Ray(pods)
    for _ in range(2):
        memory.recall(PodIndex.of(pods.values()), ray.list_all, ray.nodes_at)
    assert ray.asked == ["all", "all"]


def test_a_drained_node_costs_no_list_however_often_it_is_asked_about():
    memory, ray = NodeMemory(), Ray(PODS)
    memory.recall(PodIndex.of(PODS.values()), ray.list_all, ray.nodes_at)
    del ray.nodes["node-1"]
    for _ in range(2):
        found = memory.recall(PodIndex.of({**PODS, 1: DRAINING}.values()), ray.list_all, ray.nodes_at)
        assert "pod-1" not in found.by_pod
    assert ray.asked == ["all", "10.0.0.1", "10.0.0.1"]
