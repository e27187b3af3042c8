"""Tests here run against a real API server with no nodes. Each pytest process has its own."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.sandbox.control_plane import ControlPlane, control_plane
from tests.support.accounts import Account
from tests.support.fault_proxy import FaultProxy, fault_proxy
from tests.support.kube import Kube
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.namespaces import fresh_namespace
from tests.support.release import unpack_release
from tests.support.stand_in_ray.ray import StandInRay, stand_in_ray
from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def server() -> Iterator[ControlPlane]:
    with control_plane() as started, stand_in_node(started):
        yield started


@pytest.fixture(scope="session")
def release(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return unpack_release(tmp_path_factory.mktemp("release"), "0.2.0")


@pytest.fixture(params=["release", "second_release"])
def earlier_release(request: pytest.FixtureRequest) -> Path:
    return request.getfixturevalue(request.param)


@pytest.fixture
def namespace(server: ControlPlane) -> Iterator[str]:
    with fresh_namespace(server) as name:
        yield name


@pytest.fixture
def kubelet(kube: Kube) -> Iterator[Kubelet]:
    with Kubelet(kube) as running:
        yield running


@pytest.fixture
def ray(server: ControlPlane, kube: Kube, kubelet: Kubelet) -> Iterator[StandInRay]:
    with stand_in_ray(server, kube, kubelet) as running:
        yield running


@pytest.fixture
def proxy(server: ControlPlane) -> Iterator[FaultProxy]:
    with fault_proxy(server) as started:
        yield started


@pytest.fixture
def through(proxy: FaultProxy, editor: Account, namespace: str) -> dict[str, str | None]:
    """The options that send a module's requests through the proxy."""
    return {"kubeconfig": None, "host": proxy.url, "api_key": editor.token, "namespace": namespace}


@pytest.fixture
def our_crd(run, server: ControlPlane, kube: Kube) -> Iterator[None]:
    run("ray_crd", kubeconfig=server.kubeconfig)
    yield
    kube.delete("customresourcedefinitions", "rayclusters.ray.io")
    eventually(lambda: not kube.get("customresourcedefinitions", "rayclusters.ray.io"))
    run("ray_crd", state="absent", kubeconfig=server.kubeconfig)
