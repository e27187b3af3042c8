"""Processes that were killed for memory while their container lived on.

Ray knows of its own kills. Of the kernel's it knows only that a process has gone, but the cgroup counts them.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from .._common.objects import Json
from .dashboard import Dashboard
from .head_script import printed_result, run_in_head
from .listing import rows_where, understood

#: Ray's report of a kill by its memory monitor: a sentence, and then a page of statistics and advice.
MEMORY_KILL = "killed due to the node running low on memory"
_STATISTICS = re.compile(rf"(?<={MEMORY_KILL}\.)(?:.*\n){{1,200}}?Refer to the documentation on how to address .*")
_LIST_SECONDS, _SCRIPT_SECONDS = 5.0, 30.0
_MOST_DEATHS = 500
_MEMORY_USED = re.compile(r"was ([\d.]+)GB(?: used)? / ([\d.]+)GB")
#: Without its arguments, which Ray may have cut in the middle of a secret.
_LARGEST_PROCESS = re.compile(r"MEM\(GB\)\tCOMMAND\n\d+\t([\d.]+)\t(\S{1,80})")
# A privileged container sees the node's whole tree, and its own cgroup somewhere in that.
_SCRIPT = """
import json, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
def kills():
    import os
    own = dict(line.rstrip().split(":", 2)[1:] for line in open("/proc/self/cgroup"))
    v1, v2 = own.get("memory", ""), own.get("", "")
    paths = ["memory%s/memory.oom_control" % v1, "memory/memory.oom_control", v2 + "/memory.events", "memory.events"]
    for path in paths:
        if os.path.exists("/sys/fs/cgroup/" + path):
            return int(dict(line.split() for line in open("/sys/fs/cgroup/" + path)).get("oom_kill", 0))
    return 0
ray.init(logging_level="ERROR", log_to_driver=False)
asked = {}
for node in given["count_kills_on"]:
    there = NodeAffinitySchedulingStrategy(node, soft=False)
    asked[node] = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there)(kills).remote()
done, counts = ray.wait(list(asked.values()), num_returns=len(asked), timeout=15)[0], {}
for node in (node for node in asked if asked[node] in done):
    try:
        counts[node] = ray.get(asked[node])
    except ray.exceptions.RayError:
        pass
print(json.dumps(counts))
"""


class Deaths(NamedTuple):
    """Of the processes on one node."""

    number: int
    last: float
    #: What Ray said of the last.
    detail: str


def list_deaths(dashboard: Dashboard, *, by_ray: bool) -> dict[str, Deaths]:
    """By node: the kills of Ray's memory monitor, or else the deaths that Ray cannot explain."""
    exit_type, fetch = (
        "NODE_OUT_OF_MEMORY" if by_ray else "SYSTEM_ERROR",
        partial(dashboard.get_json, timeout=_LIST_SECONDS),
    )
    return understood(lambda: _by_node(rows_where(fetch, "workers", _MOST_DEATHS, exit_type=exit_type)))


def count_kernel_kills(dashboard: Dashboard, nodes: Collection[str]) -> dict[str, int]:
    """Since each node's container started. A node that gives no answer is left out."""
    return printed_result(run_in_head(dashboard, _SCRIPT, {"count_kills_on": sorted(nodes)}, _SCRIPT_SECONDS)) or {}


def describe_shortage(report: str) -> str:
    """`report` is Ray's, of a kill by its memory monitor. The result says how its node was."""
    used, largest = _MEMORY_USED.search(report), _LARGEST_PROCESS.search(report)
    figures = f", with {used[1]} of {used[2]} GB in use" if used else ""
    process = f". The largest process had {largest[1]} GB: {largest[2].rstrip('. ')}" if largest else ""
    return f"running low on memory{figures}{process}"


def without_statistics(log: str) -> str:
    """Those that follow Ray's report of a kill for memory."""
    return _STATISTICS.sub("", log)


def _by_node(workers: list[Json]) -> dict[str, Deaths]:
    deaths: dict[str, Deaths] = {}
    # A job's end takes its busy processes with it, and the kernel sends no SIGTERM.
    killed = (worker for worker in workers if "receives a SIGTERM" not in (worker["exit_detail"] or ""))
    for worker in sorted(killed, key=lambda worker: worker["end_time_ms"]):
        earlier = deaths[worker["node_id"]].number if worker["node_id"] in deaths else 0
        deaths[worker["node_id"]] = Deaths(earlier + 1, worker["end_time_ms"] / 1000, worker["exit_detail"] or "")
    return deaths
