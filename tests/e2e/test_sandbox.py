"""The full sandbox is closed to the outside, and is enough like a real cluster for Ray."""

import pytest

from tests.sandbox import cgroups
from tests.sandbox.native import NativeCluster
from tests.support.waiting import eventually


@pytest.fixture
def start_pod(server, kube):
    def start(name, command=("sleep", "infinity"), image=server.image, **spec):
        container = {"name": "main", "image": image, "command": list(command)}
        metadata = {"name": name, "labels": {"app": name}}
        kube.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container], **spec}}
        )
        eventually(lambda: kube.get("pods", name)["status"]["phase"] == "Running", timeout=120)

    return start


def test_the_node_has_no_route_out(server, kube, start_pod):
    if not isinstance(server, NativeCluster):
        pytest.xfail("kind needs a route out, to pull images")
    start_pod("on-the-node", hostNetwork=True)

    routes = [line.split()[:2] for line in kube.exec("on-the-node", "cat", "/proc/net/route").splitlines()[1:]]

    # 10.96.0.0 and 10.244.0.0, the networks of Services and Pods, with their bytes reversed.
    assert sorted(routes) == [["cni0", "0000600A"], ["cni0", "0000F40A"]]


def test_its_pods_outweigh_a_busy_process(server):
    if not isinstance(server, NativeCluster):
        pytest.xfail("kind's control groups are Docker's")
    files = [group / cgroups.name() / name for group in cgroups.hierarchies() for name in ("cpu.shares", "cpu.weight")]
    # A process has 1024 under cgroup v1, and 100 under v2.
    assert [int(file.read_text()) for file in files if file.exists()] in ([10240], [1000])


def test_a_pod_reaches_another_by_the_name_of_its_service(kube, namespace, start_pod):
    start_pod("web", ["python", "-m", "http.server", "8000", "--directory", "/etc"])
    start_pod("client")
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8000}]}
    kube.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})
    fetch = f"wget -q -T 2 -t 1 -O - http://web.{namespace}.svc.cluster.local/hostname || true"

    assert eventually(lambda: kube.exec("client", "sh", "-c", fetch)).strip() == "web"
    assert "GET /hostname" in eventually(lambda: kube.logs("web", "main"))


def test_the_image_resembles_the_public_one_under_any_tag(server, kube, start_pod):
    server.tag("example.org/team/ray:tagged")
    start_pod("ray", image="example.org/team/ray:tagged", securityContext={"runAsNonRoot": True})

    assert kube.exec("ray", "bash", "-lc", "echo $(id -un) $(id -u) $HOME").split() == ["ray", "1000", "/home/ray"]
    assert server.ray_version in kube.exec("ray", "/usr/bin/env", "ray", "--version")
    assert len(kube.exec("ray", "bash", "-lc", "type -p python serve wget tar openssl").split()) == 5
