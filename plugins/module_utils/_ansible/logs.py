"""From the options of ray_cluster_logs to a bundle, and back to its return values."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._diagnose.bundle import Bundle
from .._engine.context import no_such
from .._kinds.raycluster.status.read import read_clusters
from .._kube.client import Client
from .._store.raycluster import ClusterRecord
from .session import Session

_MOST_GAPS_RETURNED = 50


def ray_cluster_logs(session: Session) -> Json:
    name = session.params["name"]
    if not name:
        raise RayOpsError("name is empty. Give the name of a cluster.")
    client = session.connect(name).client
    bundle = Bundle(client, name, partial(_cluster, client, name))
    if bundle.is_empty:
        raise no_such(ClusterRecord.KIND, client, name)
    path = _archive_path(session.params["dest"], name)
    gaps = [] if session.check_mode else bundle.write(path)
    session.warnings += bundle.warnings
    return {"changed": True, "path": str(path), "not_collected": gaps[:_MOST_GAPS_RETURNED]}


def _cluster(client: Client, name: str) -> ClusterRecord | None:
    return next((snapshot.record for snapshot in read_clusters(client, name, with_kuberay=True)), None)


def _archive_path(dest: str, cluster: str) -> Path:
    path = Path(os.path.abspath(dest))
    if dest.endswith((".tar.gz", ".tgz")) and not os.path.isdir(path):
        return path
    return path / f"{cluster}-logs-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.tar.gz"
