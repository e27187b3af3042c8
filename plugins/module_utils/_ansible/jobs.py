"""The module ray_job."""

from __future__ import annotations

import json
import os
from functools import cache, partial
from pathlib import Path

from .._common.clock import timestamp
from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import secrets_in
from .._engine.context import Context
from .._kinds.owner.kind import Terms
from .._kinds.rayjob import rules
from .._kinds.rayjob.edit import JobChange, propose_job
from .._kinds.rayjob.failure import describe_failure
from .._kinds.rayjob.kind import JobKind
from .._kinds.rayjob.log_dest import PART
from .._kinds.rayjob.recovery import may_try_again
from .._kinds.rayjob.task import JobTask, Outputs
from .._manifest.findings import Findings
from .._manifest.load import Manifest
from .._manifest.raycluster.model import Settings
from .._manifest.rayjob.spec import JOB_SPEC, SELECTOR_KEY, runtime_env_of, validate_job
from .._ray.artifacts import check_patterns
from .._ray.jobs import LocalCode
from .._store.code import MOST_CODE_BYTES
from .._store.rayjob import JobRecord
from .._store.records import read_record
from .drive import change
from .job_info import NO_JOB, shown_job
from .local_files import note_local_folder, read_local_code, with_local_folder
from .options import given_recovery, given_settings
from .owners import owner_change, tear_down
from .session import Session


class JobFailed(RayOpsError):
    def __init__(self, message: str, result: Json) -> None:
        super().__init__(message)
        self.result = result


def ray_job(session: Session) -> Json:
    params, manifest = session.params, session.manifest(JobRecord.KIND)
    metadata = manifest.document["metadata"] if manifest else {"name": params["name"]}
    name, context = metadata["name"], session.connect(metadata["name"], metadata.get("namespace"))
    namespace = context.client.namespace
    terms = Terms(wait=params["wait"], timeout=params["cluster_timeout"], record=params["record"])
    if params["state"] == "absent":
        tear_down(session, context, JobRecord, name, partial(JobKind, terms=terms))
        return {**NO_JOB, "cleanup": None, "artifacts": [], "bundles": []}
    document, folder = _document(session, manifest, {**metadata, "namespace": namespace})
    asked = owner_change(session, document, manifest, namespace)
    stored = read_record(context.client, JobRecord, name)
    code, digest = _code(session, context, stored, document, folder)
    session.plan.asks(
        "job", [rules.what_is_run(document["spec"]) if document else None, code and session.plan.asked("code")]
    )
    package = cache(code.packed) if code else None
    patterns = _artifacts(params)
    _check_writable(params["log_dest"])
    _check_folder("bundle_dest", params["bundle_dest"])
    has_credentials, recovery = code.has_credentials() if code else None, given_recovery(params)
    edit = JobChange(asked, digest, patterns, params["rerun"], params["allow_restart"], has_credentials, recovery)
    dests = {option: params[option] or "" for option in ("log_dest", "artifacts_dest", "bundle_dest")}
    outputs = Outputs(**dests, expects_a_run=params["state"] != "stopped")
    make_task = partial(JobTask, terms=terms, package=package, wait_timeout=params["wait_timeout"], outputs=outputs)
    task = change(session, context, partial(propose_job, context, name, edit, terms.timeout), make_task)
    job = task.record.with_state(cleaned="DeleteSelf") if task.is_deleted else task.record
    is_assigned = job.has_keeper if session.check_mode else bool(task.is_assigned)
    if not rules.is_finished(job) and may_try_again(job):
        context.notes += _who_retries(job, is_assigned=is_assigned, has_code=task.files.stores_code)
    # The keeper cannot hide the credentials of code that it does not have, and leaves such a log to a task.
    has_code = task.files.stores_code or job.state.stored_code or rules.is_finished(job)
    cleanup = _cleanup(context, job, is_assigned=is_assigned and bool(has_code or not job.state.code_has_credentials))
    result = {
        **shown_job(session, context.client, job, task.observer.log_so_far(job).text),
        "cleanup": cleanup,
        "artifacts": task.artifacts,
        "bundles": task.bundles,
    }
    if params["bundle_dest"] and not params["wait"] and not rules.is_finished(job):
        session.warnings.append("bundle_dest gets nothing, since the task does not wait. Leave wait: false out.")
    unfinished = rules.is_finished(job) and job.status.get("jobStatus") != "SUCCEEDED"
    if unfinished and params["state"] not in ("stopped", "suspended"):
        raise JobFailed(f"{describe_failure(job)}\n{task.lost_artifacts}".strip(), result)
    if task.lost_artifacts and not unfinished:
        raise JobFailed(task.lost_artifacts, result)
    session.warnings += filter(None, [task.lost_artifacts])
    return result


def _code(
    session: Session, context: Context, stored: JobRecord | None, document: Json | None, folder: str | None
) -> tuple[LocalCode | None, str]:
    """The local files that were read, and the digest of the code that the job is to have."""
    params = session.params
    if not (folder or document) or params["state"] == "stopped":
        return None, ""
    spec, kept = (document or (stored.document if stored else {})).get("spec", {}), ""
    if stored and not (folder or params["rerun"] or "working_dir" in runtime_env_of(spec)):
        # A suspension, or the end of one, is no word on the code.
        suspends = params["state"] == "suspended" if params["state"] else spec.get("suspend")
        kept = stored.state.package if suspends or stored.spec.get("suspend") else ""
        if suspends and runtime_env_of(spec) == runtime_env_of(stored.spec):
            return None, kept
    note_local_folder(session, context, folder)
    log = params["log_dest"]
    code = read_local_code(
        session, folder, spec, [log, log and log + PART, params["artifacts_dest"], params["bundle_dest"]]
    )
    return code, code.digest if code else kept


def _artifacts(params: Json) -> tuple[str, ...] | None:
    patterns, dest = params["artifacts"], params["artifacts_dest"]
    check_patterns(patterns or ())
    if patterns and params["wait"] and not dest:
        raise RayOpsError("artifacts needs artifacts_dest. Give the folder that the files are to be put in.")
    _check_folder("artifacts_dest", dest)
    return None if patterns is None else tuple(patterns)


def _document(session: Session, manifest: Manifest | None, metadata: Json) -> tuple[Json | None, str | None]:
    """The manifest's job with the options over it, or None where the stored one is meant; and its local folder."""
    params, findings = session.params, Findings()
    given = {
        "entrypoint": params["entrypoint"],
        "clusterSelector": {SELECTOR_KEY: params["cluster"]} if params["cluster"] else None,
        "runtimeEnvYAML": params["runtime_env"],
    }
    overrides = JOB_SPEC(given, "spec", findings)
    if not manifest and not overrides:
        return None, params["working_dir"]
    spec = dict(manifest.document["spec"]) if manifest else {}
    runtime_env = {**runtime_env_of(spec), **runtime_env_of(overrides)}
    if params["cluster"]:
        spec.pop("rayClusterSpec", None)
    spec, folder = with_local_folder(session, {**spec, **overrides, "runtimeEnvYAML": json.dumps(runtime_env)})
    document = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": spec}
    session.scrubber.add(secrets_in([document, runtime_env]))
    session.warnings += [*findings.conclude(), *validate_job(document, Settings.from_json(given_settings(params)))]
    return document, folder


def _who_retries(job: JobRecord, *, is_assigned: bool, has_code: bool) -> list[str]:
    if not is_assigned:
        return ["A retry needs another run. To have the keeper retry, set keeper: true."]
    if has_code or job.state.package in ("", job.state.stored_code):
        return []
    return [
        f"A retry needs another run: the keeper can store {MOST_CODE_BYTES:,} bytes of code, and this job has more."
    ]


def _cleanup(context: Context, job: JobRecord, *, is_assigned: bool) -> Json | None:
    """The cleanup that is still to come and who will do it, or else the last that was done."""
    pending = [step._asdict() for step in rules.pending_cleanups(job)]
    if not rules.is_finished(job) and not job.spec.get("suspend"):
        outcomes = [*rules.cleanup_rules(job, succeeded=True), *rules.cleanup_rules(job, succeeded=False)]
        pending = [{"policy": policy, "due": None} for _, policy in sorted(outcomes)]
    if not pending:
        return {"policy": job.state.cleaned, "by": "done", "due": None} if job.state.cleaned else None
    policy, due = pending[0]["policy"], pending[0]["due"] and timestamp(pending[0]["due"])
    kept = is_assigned and not rules.awaits_fetch(job)
    when = f"at {due}" if due else "once the job has ended"
    who = "The keeper will do it." if kept else "Only the next run of this task after that will do it."
    who += " It needs artifacts_dest, since the artifacts come first." if rules.awaits_fetch(job) else ""
    context.notes.append(f"The cleanup of RayJob {job.name} ({policy}) falls due {when}. {who}")
    return {"policy": policy, "by": "keeper" if kept else "next run", "due": due}


def _check_folder(option: str, dest: str | None) -> None:
    nearest = next(path for path in (Path(dest), *Path(dest).parents) if path.exists()) if dest else None
    if nearest and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise RayOpsError(f"{option} {dest} cannot be written. Give a folder that you may write in.")


def _check_writable(path: str | None) -> None:
    if path and (os.path.isdir(path) or not os.access(os.path.dirname(path) or ".", os.W_OK)):
        raise RayOpsError(f"log_dest {path} cannot be written. Give a file in a folder that exists.")
