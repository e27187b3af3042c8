"""What the scripted tests of releases share."""

from tests.simulation.manifests import service
from tests.simulation.stories import all_ends_well

FOUR = {"a": 4}
STEPS = {"steps": [25, 50], "interval": 5}
PAUSE = {**STEPS, "pause": True}
WAYS = {"in place": {}, "new cluster": {"image": "ray:2"}}


def serving(world, version="good1", groups=FOUR, keeper=True, **spec):
    world.run("ray_service", definition=service(version, groups=groups, **spec), keeper=keeper)
    world.traffic.start()
    world.wait(15)


def record(world):
    return world.record("shop-rayservice")


def share_now(world):
    return record(world).status.get("pendingServiceStatus", {}).get("trafficRoutedPercent")


def ends_with(world, version, workers=4, is_lossless=True):
    __tracebackhide__ = True
    world.wait(3)
    last = world.traffic.seconds[-1].requests
    assert (set(last), len(world.records("raycluster")), len(world.pods(role="worker"))) == ({version}, 1, workers)
    assert not (is_lossless and world.traffic.total()[None])
    (head,) = world.ray.heads.values()
    assert ("target_capacity" in head.serve.config, head.limited_proxies()) == (False, set())
    world.traffic.stop()
    all_ends_well(world)


def times_of(world, version):
    return [one.time for one in world.traffic.seconds if one.requests[version]]
