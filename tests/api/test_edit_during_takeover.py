"""A RayCluster that is edited while its takeover is interrupted. `tests/peers` has takeovers from the real operator."""

import pytest

from tests.support.clusters import group_of, pods, shorten_leases, stored, with_group
from tests.support.faulty_runs import killed_after
from tests.support.manifests import ray_cluster

pytestmark = pytest.mark.usefixtures("our_crd", "ray")


def test_the_edit_is_kept(run, kube, proxy, through):
    kube.create(ray_cluster())
    assert killed_after(1, proxy, "ray_cluster", name="demo", adopt=True, **through) is None
    assert stored(kube, "state")["takeover"]
    shorten_leases(kube)
    kube.patch("rayclusters", "demo", {"spec": with_group(ray_cluster(), replicas=3)["spec"]})

    assert "adopt: true, which takes the edit in" in run.failing("ray_cluster", name="demo")["msg"]
    assert group_of(kube.get("rayclusters", "demo"))["replicas"] == 3

    run("ray_cluster", name="demo", adopt=True)
    assert group_of(stored(kube, "manifest"))["replicas"] == len(pods(kube, "workers")) == 3
    assert kube.list("rayclusters") == []
