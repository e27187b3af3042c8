"""Has Serve's proxies end kept-alive connections, so that their requests follow the serve Service."""

from __future__ import annotations

from collections.abc import Sequence

from .._common.words import end_of, listed
from .._kube.exec import ExecFailed
from .._render.ray_actors import CONNECTION_SECONDS, LIMIT_CONNECTIONS
from .dashboard import Dashboard
from .head_script import printed_result, run_in_head

_SECONDS = 45

_SCRIPT = """
import contextlib, os, ray
ray.init(address=given["address"], log_to_driver=False)
calls, failures = {}, {}
for name in given["proxies"]:
    with contextlib.suppress(ValueError):
        calls[name] = ray.get_actor(name, "serve").__ray_call__.remote(limit, given["seconds"])
ray.wait(list(calls.values()), num_returns=len(calls) or 1, timeout=10)
for name, call in calls.items():
    try:
        ray.get(call, timeout=0)
    except Exception as error:
        failures[name] = type(error).__name__
ray.shutdown()
print("\\n" + json.dumps(failures), flush=True)
os._exit(0)
"""


def limit_connections(dashboard: Dashboard, gcs_port: int, proxies: Sequence[str], *, is_limited: bool) -> None:
    """`proxies` are the names of their actors. One that has gone is skipped."""
    given = {"address": f"127.0.0.1:{gcs_port}", "proxies": proxies, "seconds": CONNECTION_SECONDS * is_limited}
    result = run_in_head(dashboard, LIMIT_CONNECTIONS + _SCRIPT, given, _SECONDS)
    failures = printed_result(result)
    if failures is None:
        raise ExecFailed(f"the script in Pod {dashboard.head.name} failed: {end_of(result.stderr, 300)}")
    if failures:
        raise ExecFailed(f"{len(failures)} of {len(proxies)} proxies failed: {listed(sorted(set(failures.values())))}")
