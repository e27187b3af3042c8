"""The keeper's memory does not follow logs or history. `tests/benchmarks` has the megabytes."""

import gc
from types import FunctionType, ModuleType

from tests.simulation.manifests import cluster, cron_job


def characters_held_by(root):
    seen, todo, total = set(), [root], 0
    while todo:
        one = todo.pop()
        is_outside = isinstance(one, (type, ModuleType, FunctionType)) or type(one).__module__.startswith("tests.")
        if id(one) not in seen and not is_outside:
            seen.add(id(one))
            total += len(one) if isinstance(one, (str, bytes)) else 0
            todo += gc.get_referents(one)
    return total


def test_it_holds_no_log_and_reads_few_at_a_time(world):
    world.run("ray_cluster", definition=cluster(groups={}))
    world.run("ray_cron_job", definition=cron_job("1,2,3,4 * * * *", on="main", log_bytes=300_000), history_limit=10)

    world.wait(240)

    assert [len(job.logs) > 250_000 for job in world.records("rayjob")] == [True] * 4
    (keeper,) = world.keepers.running
    assert 1000 < characters_held_by(keeper.program) < 100_000
    lists = [one.path for one in world.network.requests if one.actor is keeper and "cronjob-name" in one.path]
    assert {path.rpartition("limit=")[2].partition("&")[0] for path in lists} == {"2"}
