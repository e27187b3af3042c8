"""How a task changes a RayCronJob's record."""

from __future__ import annotations

import base64

from ..._common.objects import Json
from ..._engine.context import no_such
from ..._engine.objects.others import plan_others
from ..._engine.proposal import Proposal
from ..._kube.client import Client
from ..._manifest.raycronjob.spec import zone_rules
from ..._ray.jobs import LocalCode
from ..._store.raycronjob import CronRecord
from ..._store.records import read_record
from ..owner.edit import OwnerChange


def propose_cron_job(
    client: Client, name: str, change: OwnerChange, code: LocalCode | None, options: Json
) -> Proposal[CronRecord]:
    live = read_record(client, CronRecord, name)
    if not live and not change.document:
        raise no_such(CronRecord.KIND, client, name)
    digest = code.digest if code else ""
    cron = edit_cron_job(live or CronRecord(change.document or {}), change, digest, options, client.now())
    if code or not cron.state.package:
        cron = cron.with_state(code_has_credentials=bool(code and code.has_credentials()))
    return Proposal(live, cron, plan_others(client, change.others))


def edit_cron_job(live: CronRecord, change: OwnerChange, package: str, options: Json, now: float) -> CronRecord:
    """`package` is the digest of the task's working_dir."""
    cron = change.apply(live, stays_suspended=bool(live.uid and live.spec.get("suspend")))
    cron = cron.with_state(options={**cron.state.options, **options})
    cron = cron if live.uid else cron.with_state(code_in_secret=True)
    if package or change.document:
        cron = cron.with_state(package=package)
    if cron.generation != live.generation and change.document:
        cron = cron.with_state(zone_rules=base64.b64encode(zone_rules(cron.spec.get("timeZone", ""))).decode())
    if not live.uid or any(
        cron.spec.get(field) != live.spec.get(field) for field in ("schedule", "timeZone", "suspend")
    ):
        # A tick of the new schedule that lies in the past, or in a suspension, was not missed.
        cron = cron.with_state(settled_until=max(int(now), cron.state.settled_until))
    return cron.with_status(observedGeneration=cron.generation)
