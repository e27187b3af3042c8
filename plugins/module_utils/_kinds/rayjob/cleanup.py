"""The parts of a finished job's cleanup that the keeper can do as well as a run."""

from __future__ import annotations

import copy
import dataclasses

from ..._common.objects import Json
from ..._kube.client import Client
from ..._render.redis_cleanup import render_redis_cleanup
from ..._store.raycluster import Record
from ..._store.records import write_record


def without_workers(cluster: Record) -> Json:
    document = copy.deepcopy(cluster.document)
    for group in document["spec"].get("workerGroupSpecs", ()):
        group["suspend"] = True
    return document


def suspend_workers(client: Client, cluster: Record) -> None:
    document = without_workers(cluster)
    if document != cluster.document:
        write_record(client, dataclasses.replace(cluster, document=document, generation=cluster.generation + 1))


def keeper_can_remove(cluster: Record) -> bool:
    """It leaves the rest to the garbage collector, which knows nothing of Redis or of cert-manager's Secrets."""
    spec = cluster.spec()
    return cluster.has_keeper and not render_redis_cleanup(spec) and not spec.raw.get("tlsOptions", {}).get("enabled")
