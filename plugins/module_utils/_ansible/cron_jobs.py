"""The modules ray_cron_job and ray_cron_job_info."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import redacted, secrets_in
from .._common.words import listed
from .._engine.context import Context, no_such
from .._keeper.presence import KeeperPresence
from .._keeper.start import KeeperStart
from .._kinds.owner.family import families
from .._kinds.owner.kind import Terms
from .._kinds.raycronjob.edit import propose_cron_job
from .._kinds.raycronjob.kind import CronKind, CronSetup, own_jobs
from .._kinds.raycronjob.plan import next_ticks, with_fresh_status
from .._manifest.raycluster.model import Settings
from .._manifest.raycronjob.spec import validate_cron_job
from .._manifest.rayjob.spec import runtime_env_of
from .._ray.jobs import LocalCode
from .._store.code import MOST_CODE_BYTES, read_code, stored_code
from .._store.raycluster import ClusterRecord
from .._store.raycronjob import CronRecord
from .._store.rayjob import CRON_JOB_LABEL
from .._store.records import list_jobs, list_records, read_record
from .._store.withheld import completed
from .drive import change
from .local_files import note_local_folder, read_local_code, with_local_folder
from .options import given_keeper, given_recovery, given_settings
from .owners import owner_change, tear_down
from .session import Session
from .summaries import all_incidents

_TIMES_SHOWN = 3


def ray_cron_job(session: Session) -> Json:
    params, manifest = session.params, session.manifest(CronRecord.KIND)
    metadata = manifest.document["metadata"] if manifest else {"name": params["name"]}
    name, context = metadata["name"], session.connect(metadata["name"], metadata.get("namespace"))
    client, terms = context.client, Terms(timeout=params["wait_timeout"], record=params["record"])
    if params["state"] == "absent":
        tear_down(session, context, CronRecord, name, partial(CronKind, terms=terms))
        return {"cron_job": None, "jobs": []}
    if params["artifacts"]:
        raise RayOpsError(
            f"artifacts cannot be used with RayCronJob {name}: no task waits for its jobs, so nothing would fetch "
            "their files. Leave it out, mount a PersistentVolumeClaim in the jobTemplate, and have the job write there."
        )
    recovery = given_recovery(params)
    if given_keeper(params).get("enabled") is False:
        raise RayOpsError("keeper is false, but only the keeper starts a cron job's jobs. Leave the option out.")
    document = {**manifest.document, "metadata": {**metadata, "namespace": client.namespace}} if manifest else None
    folder = params["working_dir"]
    if document:
        template, folder = with_local_folder(session, document["spec"]["jobTemplate"])
        document = {**document, "spec": {**document["spec"], "jobTemplate": template}}
        session.warnings += validate_cron_job(document, Settings.from_json(given_settings(params)))
    stored = read_record(client, CronRecord, name)
    if not document and not stored:
        raise no_such(CronRecord.KIND, client, name)
    first = stored or CronRecord(document or {})
    code = _code(session, context, stored, document or first.document, folder) if folder or document else None
    package = _package(code)
    asked = owner_change(session, document, manifest, client.namespace)
    options = {option: params[option] for option in ("concurrency", "history_limit") if params[option] is not None}
    propose = partial(propose_cron_job, client, name, asked, code, {**options, **recovery})
    cron = change(session, context, propose, partial(CronSetup, terms=terms, package=package)).record
    if params["wait"] and not session.check_mode:
        session.until_done(KeeperStart(context, params["wait_timeout"]).run_pass)
    result = _shown(session, context, cron)
    times = result["cron_job"]["status"]["nextScheduleTimes"]
    outlook = f"RayCronJob {name} " + (f"runs next at {', '.join(times)}." if times else "is suspended.")
    context.notes.append(outlook)
    if not times and (active := result["cron_job"]["status"].get("active")):
        context.notes.append(f"What it has started goes on: RayJob {listed(active)}.")
    context.diff += f"{outlook}\n" if context.diff else ""
    return result


def ray_cron_job_info(session: Session) -> Json:
    name = session.params["name"]
    context = session.connect(name)
    keeper, records = KeeperPresence(context.client), list_records(context.client, CronRecord, name)
    shown = [_shown(session, context, cron) for cron in records]
    others = (
        [*list_jobs(context.client, CRON_JOB_LABEL), *list_records(context.client, ClusterRecord)] if records else []
    )
    incidents = {family.record.uid: list(family.incidents()) for family in families([*records, *others])}
    cron_jobs = [
        {**keeper.noted_in(entry["cron_job"], cron), "incidents": incidents[cron.uid]}
        for entry, cron in zip(shown, records)
    ]
    return {
        "cron_jobs": cron_jobs,
        "cron_job": cron_jobs[0] if name and shown else None,
        "jobs": [job for entry in shown for job in entry["jobs"]],
        "incidents": all_incidents(cron_jobs),
    }


def _code(
    session: Session, context: Context, stored: CronRecord | None, document: Json, folder: str | None
) -> LocalCode | None:
    """Like any stored option, the working_dir stays unless the task or the manifest names another."""
    template = document["spec"]["jobTemplate"]
    note_local_folder(session, context, folder)
    if not (stored and stored.state.package) or folder or "working_dir" in runtime_env_of(template):
        return read_local_code(session, folder, template)
    packed = stored_code(context.client, stored)
    kept = LocalCode.unpack(packed) if packed else None
    if not kept or not kept.working_dir:
        code = read_local_code(session, None, template)
        # Where what was stored is lost, only the same digest shows that it had no working_dir.
        is_all = kept or (code and code.digest == stored.state.package)
        return code if is_all else LocalCode.unpack(read_code(context.client, stored))
    context.notes.append("No working_dir was given, so the jobs go on with the stored one.")
    state = session.params["state"]
    suspends_or_resumes = state == "suspended" or (state and stored.spec.get("suspend"))
    if suspends_or_resumes and runtime_env_of(template) == runtime_env_of(stored.spec["jobTemplate"]):
        # The runtime environment may name files beside the folder, which this run cannot find.
        return kept
    with tempfile.NamedTemporaryFile(suffix=".zip") as zipped:
        zipped.write(kept.uploads[kept.working_dir])
        zipped.flush()
        code = read_local_code(session, zipped.name, template)
    # Packed anew, the same files need not be the same bytes.
    return kept if code and code.digest == kept.digest else code


def _package(code: LocalCode | None) -> Callable[[], bytes] | None:
    package = cache(code.packed) if code else None
    if package and len(package()) > MOST_CODE_BYTES:
        raise RayOpsError(
            f"working_dir packs to {len(package()):,} bytes, and the keeper can store {MOST_CODE_BYTES:,}. Leave files "
            "out with .rayignore, put the code in the image, or give a URL as the runtime environment's working_dir."
        )
    return package


def _shown(session: Session, context: Context, cron: CronRecord) -> Json:
    jobs = [completed(context.client, job) for job in own_jobs(context, cron)]
    cron = with_fresh_status(cron, jobs).with_status(nextScheduleTimes=_next_times(cron, context.client.now()))
    session.scrubber.add(secrets_in([record.readable() for record in (cron, *jobs)]))
    return {"cron_job": redacted(cron.as_object()), "jobs": [redacted(job.as_object()) for job in jobs]}


def _next_times(cron: CronRecord, now: float) -> list[str]:
    """In the cron job's time zone."""
    return [datetime.fromtimestamp(tick, cron.zone()).isoformat() for tick in next_ticks(cron, now, _TIMES_SHOWN)]
