"""What a drain has to know of Ray's own actors, whether a run begins it or the worker itself."""

from __future__ import annotations

#: Ray's libraries leave these behind, mostly on the node of the first driver, and make them anew when they need them.
#: A namespace and a name together are one actor, so no user's can be taken for one of them.
LEFT_BY_LIBRARIES = frozenset(
    {
        ("_dataset_stats_actor", "datasets_stats_actor"),
        ("_dataset_stats_summary_actor", "dataset_stats_summary_actor"),
        ("ActorLocationTracker", "ActorLocationTracker"),
        ("AutoscalingCoordinator", "AutoscalingCoordinator"),
        ("AutoscalingRequester", "AutoscalingRequester"),
        ("DataUsageCollectionActor", "DataUsageCollectionActor"),
        ("_train_state_actor", "train_state_actor"),
        ("_train_state_actor", "train_v2_state_actor"),
        ("llm_batch_telemetry", "llm_batch_telemetry"),
        ("llm_serve_telemetry", "llm_serve_telemetry"),
    }
)

#: An earlier Serve never moves a replica off a draining node.
FIRST_RAY_THAT_MOVES_REPLICAS = (2, 60)

#: How long a connection to a Serve proxy lasts while it is limited.
CONNECTION_SECONDS = 2

# A Service chooses a Pod only when a connection is opened, and Serve never closes one that is in use. Cutting it would
# lose a request, so the proxy adds `Connection: close` to an answer. Serve has no option for that, which is why this
# wraps the middleware that uvicorn puts around every application. It runs in the proxy, and 0 seconds undo it.
LIMIT_CONNECTIONS = """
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
"""
