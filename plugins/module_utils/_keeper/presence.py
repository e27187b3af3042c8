"""Whether the keeper that a record needs is there. It reads only what the `view` role may."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from .._common.objects import Json, owner_in
from .._kinds.rayjob import rules
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import CONFIG_MAP, DEPLOYMENT
from .._render.objects.keeper_rights import KEEPER
from .._store.assignment import Assignment, list_assignments
from .._store.raycluster import ClusterRecord
from .._store.rayjob import JobRecord
from .._store.record import Record

COSTS = {
    "RayCluster": "lost Pods are not replaced",
    "RayJob": "nothing sees the job to its end",
    "RayService": "a lost head can end the service",
    "RayCronJob": "no job is started",
}
_REINSTALL = "Run ray_keeper with the namespace's admin role."


class _Gap(NamedTuple):
    reason: str
    cause: str
    remedy: str


class KeeperPresence:
    """Of one namespace, read once and only if a record needs the keeper."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def noted_in(self, shown: Json, record: Record) -> Json:
        """`shown` is the record as an object. If its keeper is missing, it gets a condition, and the user a warning."""
        gap = self._warn_of_a_gap(record)
        if not gap:
            return shown
        message = self._describe(record, gap)
        condition = {"type": "KeeperMissing", "status": "True", "reason": gap.reason, "message": message}
        status = shown.get("status", {})
        return {**shown, "status": {**status, "conditions": [*status.get("conditions", ()), condition]}}

    def looks_after(self, record: Record) -> bool:
        """If it should and does not, the user gets a warning."""
        return record.has_keeper and not self._warn_of_a_gap(record)

    def _warn_of_a_gap(self, record: Record) -> _Gap | None:
        try:
            gap = self._gap(record)
        except ApiError as error:
            if not error.is_permission:
                raise
            return None
        if gap:
            self._client.warnings[self._describe(record, gap)] = None
        return gap

    def _describe(self, record: Record, gap: _Gap) -> str:
        return (
            f"{record.KIND} {record.name} in namespace {self._client.namespace} needs the keeper, but {gap.cause}, so "
            f"{COSTS[record.KIND]}. {gap.remedy}"
        )

    def _gap(self, record: Record) -> _Gap | None:
        if not _needs_keeper(record):
            return None
        claim = self._claim_of(record)
        if not claim:
            task = "its owner's task" if record.is_kept_with_its_owner else "its task"
            remedy = f"Run {task} again with the namespace's admin role."
            return _Gap("NotAssigned", "the keeper has no assignment for it", remedy)
        live = self._deployment
        if not live or "deletionTimestamp" in live["metadata"]:
            return _Gap("NotInstalled", f"Deployment {KEEPER} is gone", _REINSTALL)
        if claim not in {owner["uid"] for owner in live["metadata"].get("ownerReferences", ())}:
            message = f"Deployment {KEEPER} has lost its claim and goes with its other owners"
            return _Gap("NotClaimed", message, _REINSTALL)
        if not live.get("status", {}).get("readyReplicas"):
            return _Gap("NotReady", f"Deployment {KEEPER} has no Ready Pod", "Run ray_keeper, which says why.")
        return None

    def _claim_of(self, record: Record) -> str:
        """The UID of what should be among the keeper's owners; empty if that is missing."""
        assignment = self._assignments.get(record.uid) or self._assignments.get(owner_in(record.metadata))
        if not assignment and isinstance(record, ClusterRecord):
            if not record.is_kept_with_its_owner:
                return record.uid
            assignment = self._assignments.get(self._owner_of_owner(record))
        return str(assignment.metadata["uid"]) if assignment else ""

    def _owner_of_owner(self, cluster: ClusterRecord) -> str:
        """A cron job, for the cluster of one of its jobs."""
        owners = cluster.metadata.get("ownerReferences")
        job = self._client.get(CONFIG_MAP, owners[0]["name"]) if owners else None
        return owner_in(job["metadata"]) if job else ""

    @cached_property
    def _deployment(self) -> Json | None:
        return self._client.get(DEPLOYMENT, KEEPER)

    @cached_property
    def _assignments(self) -> dict[str, Assignment]:
        """By the UID of their record."""
        return {uid: one for one in list_assignments(self._client) if (uid := owner_in(one.metadata))}


def _needs_keeper(record: Record) -> bool:
    return record.has_keeper and not record.deleting and _HAS_WORK.get(record.KIND, _runs)(record)


def _runs(record: Record) -> bool:
    return not record.document["spec"].get("suspend")


def _job_has_work(job: JobRecord) -> bool:
    return bool(rules.pending_cleanups(job)) if rules.is_finished(job) else rules.phase(job) != rules.SUSPENDED


#: A suspended cron job may have jobs that still run.
_HAS_WORK: dict[str, Callable[[Any], bool]] = {"RayJob": _job_has_work, "RayCronJob": lambda _cron: True}
