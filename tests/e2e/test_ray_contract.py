from contextlib import nullcontext

import pytest

from tests.support.long_task import finish_task, start_long_tasks
from tests.support.ray import run_driver
from tests.support.ray_contract import LEFTOVER, LIST_LIMIT, check_contract

HOLD = """
    @ray.remote(num_cpus=0.5)
    class Holder:
        def ready(self):
            return True

    holder = Holder.options(name="holder", namespace="test", lifetime="detached").remote()
    group = ray.util.placement_group([{"CPU": 0.5}], name="train", lifetime="detached")
    result = ray.get(holder.ready.remote(), timeout=90) and group.wait(30)
"""
RELEASE = """
    from ray.util.placement_group import PlacementGroup

    result = ray.kill(ray.get_actor("holder", "test"))
    for group in ray.util.placement_group_table():
        ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(group)))
"""
LEAVE_BEHIND = f"""
    @ray.remote(num_cpus=0)
    class Tracker:
        def ready(self):
            return True

    (worker,) = (node for node in ray.nodes() if node["Resources"].get("CPU"))
    there = {{"node:" + worker["NodeManagerAddress"]: 0.001}}
    left = Tracker.options(**{LEFTOVER._asdict()}, lifetime="detached", resources=there)
    result = ray.get(left.remote().ready.remote(), timeout=90)
"""
# Nothing here can be placed: Ray 2.61 may never free what a group had reserved if it is removed at once.
OUTGROW = f"""
    @ray.remote(resources={{"none": 1}})
    class Passing:
        pass

    for _ in range({LIST_LIMIT + 1}):
        ray.kill(Passing.remote())
        result = ray.util.remove_placement_group(ray.util.placement_group([{{"none": 1}}]))
"""


class User:
    def __init__(self, kube):
        self._kube = kube

    def start_task(self, _pod):
        _, self._outcome = start_long_tasks(self._kube)

    def end_task(self, pod):
        finish_task(self._kube, pod)
        assert self._outcome.result() == [f"finished on {pod}"]

    def hold(self, _pod):
        assert run_driver(self._kube, HOLD)

    def release(self, _pod):
        run_driver(self._kube, RELEASE)

    def leave_behind(self, _pod):
        assert run_driver(self._kube, LEAVE_BEHIND)

    def outgrow_the_lists(self):
        run_driver(self._kube, OUTGROW)

    def lacking_module(self):
        return nullcontext()


@pytest.mark.slow
def test_real_ray_keeps_the_contract(run, server, kube, editor, version):
    check_contract(run, kube, editor.kubeconfig, server.image_for(version), version, User(kube))
