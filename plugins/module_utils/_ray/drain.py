"""Asks Ray to drain nodes, many in one exec, and ends the actors that would keep them from leaving."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.words import end_of
from .._kube.exec import ExecFailed, ExecRefused
from .dashboard import Dashboard
from .head_script import printed_result, run_in_head
from .nodes import Drain

_NODES_PER_EXEC = 200
#: A drain of a node that has just left hangs for a minute; the script gives up on it sooner.
_SECONDS = 25

#: `ray drain-node` spends seconds on imports, so one process calls that command for every node.
_SCRIPT = """
import os
from concurrent.futures import ThreadPoolExecutor, wait
from ray.scripts.scripts import drain_node
print("started", flush=True)
address, seconds, nodes = given["address"], given["seconds"], given["nodes"]
def attempt(node, reason):
    arguments = ["--address", address, "--node-id", node, "--reason", "DRAIN_NODE_REASON_" + reason,
                 "--reason-message", "removed by rayops.k8s"]
    arguments += ["--deadline-remaining-seconds", str(nodes[node]["notice"])] if nodes[node]["notice"] else []
    try:
        drain_node.main(arguments, standalone_mode=False)
    except BaseException as error:
        return str(error)[-200:] or type(error).__name__
    return ""
def drain(node):
    refusal = attempt(node, "IDLE_TERMINATION")
    return attempt(node, "PREEMPTION") if refusal and nodes[node]["may_preempt"] else refusal
pool = ThreadPoolExecutor(16)
calls = {node: pool.submit(drain, node) for node in nodes}
wait(calls.values(), seconds)
refusals = {node: call.result() if call.done() else "Ray gave no answer" for node, call in calls.items()}
# Only now, so that they cannot start again on the same node.
ending = [actor for node in nodes if not refusals[node] for actor in nodes[node]["ends"]]
if ending:
    import contextlib, ray
    ray.init(address=address, log_to_driver=False)
    for namespace, name in ending:
        with contextlib.suppress(ValueError):
            ray.kill(ray.get_actor(name, namespace))
    ray.shutdown()
print("\\n" + json.dumps(refusals), flush=True)
os._exit(0)
"""


class DrainUnavailable(ExecRefused):
    """This head cannot drain at all, so no earlier run has either."""


def drain_nodes(dashboard: Dashboard, gcs_port: int, drains: Sequence[Drain]) -> dict[str, str]:
    """For each node id, why Ray did not take the drain; empty where it did. ExecRefused means it heard of none."""
    refusals: dict[str, str] = {}
    for start in range(0, len(drains), _NODES_PER_EXEC):
        nodes = {
            drain.node_id: {
                "may_preempt": drain.may_preempt,
                "notice": drain.notice,
                "ends": [*drain.leftovers, *drain.restarts],
            }
            for drain in drains[start : start + _NODES_PER_EXEC]
        }
        given = {"address": f"127.0.0.1:{gcs_port}", "seconds": _SECONDS, "nodes": nodes}
        try:
            result = run_in_head(dashboard, _SCRIPT, given, _SECONDS + 45)
        except ExecRefused as error:
            raise (ExecFailed if refusals else ExecRefused)(str(error)) from error
        printed = printed_result(result)
        if printed is None:
            has_started = refusals or b"started" in result.stdout.splitlines()
            message = f"ray drain-node failed in Pod {dashboard.head.name}: {end_of(result.stderr, 300)}"
            raise (ExecFailed if has_started else DrainUnavailable)(message)
        refusals.update(printed)
    return refusals
