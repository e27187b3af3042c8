"""Saves the logs of an attempt's whole cluster in the folder that `bundle_dest` names."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..._common.errors import RayOpsError
from ..._diagnose.bundle import Bundle
from ..._engine.context import Context
from ..._store.raycluster import ClusterRecord
from ..._store.rayjob import JobRecord
from .attempts import number_of, stable_id


def save_bundle(
    context: Context, dest: str, job: JobRecord, cluster: ClusterRecord | None, secrets: Iterable[str]
) -> str:
    """The archive's path; empty if there is none. One that an earlier run has saved is left as it is."""
    path = Path(dest).absolute() / f"{stable_id(job)}-attempt-{number_of(job)}.tar.gz"
    if path.exists():
        return str(path)
    if not cluster or cluster.deleting:
        context.warnings.append(
            f"bundle_dest gets nothing of attempt {number_of(job)} of RayJob {job.name}, whose cluster has gone. "
            "show_rayjob.yml shows what is stored."
        )
        return ""
    context.say(f"{job.name}: saving the logs of RayCluster {cluster.name} in {path}")
    try:
        bundle = Bundle(context.client, cluster.name, lambda: cluster, secrets)
        bundle.write(path, "bundle_dest")
    except RayOpsError as error:
        raise RayOpsError(f"{error} Nothing was cleaned up; run again.") from error
    context.warnings += bundle.warnings
    return str(path)
