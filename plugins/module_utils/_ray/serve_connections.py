"""Has Serve's proxies end kept-alive connections, so that their requests follow the serve Service.

A Service chooses a Pod only when a connection is opened, and Serve never closes one that is in use. Cutting it would
lose a request, so the proxy adds `Connection: close` to an answer. Serve has no option for that, which is why the
script wraps the middleware that uvicorn puts around every application.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._common.words import end_of, listed
from .._kube.exec import ExecFailed
from .dashboard import Dashboard
from .head_script import printed_result, run_in_head

#: How long a connection lasts while it is limited.
CONNECTION_SECONDS = 2
_SECONDS = 45

_SCRIPT = """
import contextlib, os, ray
def limit(_proxy, seconds):
    import time
    from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware as Outermost
    call, first_seen = getattr(Outermost.__call__, "__wrapped__", Outermost.__call__), {}
    async def limited(self, scope, receive, send):
        async def closing(message):
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), (b"connection", b"close")]}
            await send(message)
        if len(first_seen) > 50000:
            first_seen.clear()
        client, now = str(scope.get("client")), time.monotonic()
        is_due = now - first_seen.setdefault(client, now) >= seconds
        if is_due:
            del first_seen[client]
        await call(self, scope, receive, closing if is_due else send)
    limited.__wrapped__ = call
    Outermost.__call__ = limited if seconds else call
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
    result = run_in_head(dashboard, _SCRIPT, given, _SECONDS)
    failures = printed_result(result)
    if failures is None:
        raise ExecFailed(f"the script in Pod {dashboard.head.name} failed: {end_of(result.stderr, 300)}")
    if failures:
        raise ExecFailed(f"{len(failures)} of {len(proxies)} proxies failed: {listed(sorted(set(failures.values())))}")
