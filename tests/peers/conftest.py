"""Tests here run beside the real KubeRay or Kueue. Each file has an API server with no nodes to itself."""

from collections.abc import Iterator

import pytest

from tests.api.conftest import kubelet, namespace, proxy, ray, through  # noqa: F401
from tests.sandbox.control_plane import ControlPlane, control_plane
from tests.support.kubelet import stand_in_node


@pytest.fixture(scope="module")
def server() -> Iterator[ControlPlane]:
    with control_plane() as started, stand_in_node(started):
        yield started
