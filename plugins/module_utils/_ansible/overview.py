"""The module ray_status_info."""

from __future__ import annotations

import dataclasses
from functools import cache, partial

from .._common.objects import Json
from .._engine.context import Context
from .._engine.reader import Reader
from .._keeper.presence import KeeperPresence
from .._kinds.overview.read import read_overview
from .._kube.client import Client
from .._kube.parallel import in_parallel
from .._ray.pod_cache import PodCache
from .session import Session


def ray_status_info(session: Session) -> Json:
    name = session.params["name"] or None
    context = session.connect(name)
    clients = session.clients_in_namespaces(context.client)
    rows = [row for of_namespace in in_parallel(partial(_rows, context, name), clients) for row in of_namespace]
    if name and not rows:
        where = ", ".join(client.namespace for client in clients)
        session.warnings.append(f"There is no Ray cluster, job, service or cron job {name} in namespace {where}.")
    return {"records": rows}


def _rows(context: Context, name: str | None, client: Client) -> list[Json]:
    @cache
    def pods(cluster: str) -> PodCache:
        found = PodCache(client, cluster)
        found.refresh()
        return found

    there = dataclasses.replace(context, client=client, pods=pods, records=Reader(client, context.locks))
    return read_overview(there, name, KeeperPresence(client).looks_after)
