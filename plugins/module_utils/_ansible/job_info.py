"""The module ray_job_info, and what ray_job returns of a job."""

from __future__ import annotations

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import redacted, secrets_in
from .._engine.context import Context
from .._keeper.presence import KeeperPresence
from .._kinds.raycronjob.kind import own_jobs
from .._kinds.rayjob import rules
from .._kinds.rayjob.attempts import attempts_of
from .._kinds.rayjob.observe import JobObserver
from .._kinds.rayjob.status import as_ray_has_it
from .._kinds.rayjob.story import tell_story
from .._kube.client import Client
from .._store.raycronjob import CronRecord
from .._store.rayjob import JobRecord
from .._store.records import list_records, read_record
from .owners import incidents_of
from .session import Session
from .summaries import all_incidents

NO_JOB: Json = {"job": None, "logs": "", "attempts": [], "incidents": []}


def ray_job_info(session: Session) -> Json:
    name, shown, story = session.params["name"], [], []
    context = session.connect(name)
    keeper, jobs = KeeperPresence(context.client), list_records(context.client, JobRecord, name)
    if name and not jobs and session.params["or_cron_job"]:
        jobs = _last_job_of(context, name)
    for stored in jobs:
        observer, job = JobObserver(context), stored
        if rules.phase(job) == rules.RUNNING:
            job = as_ray_has_it(job, observer.view(job, with_log=bool(name)), context.client.now())
        entry = shown_job(session, context.client, job, observer.log_so_far(job).text)
        shown.append({**entry, "job": keeper.noted_in(entry["job"], stored)})
        story = tell_story(job, entry["attempts"], entry["logs"]) if name else []
    one = shown[0] if name and shown else {**NO_JOB, "incidents": all_incidents(shown)}
    return {"jobs": [entry["job"] for entry in shown], **one, "story": story}


def shown_job(session: Session, client: Client, job: JobRecord, live_log: str) -> Json:
    session.scrubber.add(secrets_in(job.document))
    has_cluster = rules.has_own_cluster(job) and job.state.cleaned in ("", "DeleteWorkers")
    incidents = incidents_of(client, job, [job.status["rayClusterName"]] if has_cluster else ())
    shown = {"job": redacted(job.as_object()), "logs": job.logs or live_log}
    return {**shown, "attempts": attempts_of(job, incidents), "incidents": incidents}


def _last_job_of(context: Context, name: str) -> list[JobRecord]:
    cron = read_record(context.client, CronRecord, name)
    if not cron:
        raise RayOpsError(
            f"There is no RayJob or RayCronJob {name} in namespace {context.client.namespace}. Check the name and the "
            "namespace; ray_status.yml lists what there is."
        )
    jobs = [
        whole for job in own_jobs(context, cron)[-1:] for whole in list_records(context.client, JobRecord, job.name)
    ]
    if not jobs:
        raise RayOpsError(
            f"RayCronJob {name} has no job: none has started yet, or its history_limit keeps none. ray_status.yml with "
            "ray_history=true shows how earlier ones ended."
        )
    return jobs
