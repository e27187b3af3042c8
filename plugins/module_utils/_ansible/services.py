"""From the RayService modules' options to the engine, and back to their return values."""

from __future__ import annotations

from functools import partial

from .._common.objects import Json
from .._common.redact import redacted, secrets_in
from .._engine.context import Context
from .._keeper.presence import KeeperPresence
from .._kinds.owner.kind import Terms
from .._kinds.rayservice.code.packages import with_package
from .._kinds.rayservice.edit import ServiceEdit, begin_service
from .._kinds.rayservice.kind import ServiceKind
from .._kinds.rayservice.observe import ServiceObserver
from .._kinds.rayservice.release.decide import ABORTED, PROMOTED, begin_decision
from .._kinds.rayservice.release.options import read_options
from .._kinds.rayservice.release.report import describe_findings, release_result
from .._kinds.rayservice.rollback import going_back, is_rolling, resumes_a_failure
from .._manifest.load import Manifest
from .._manifest.rayservice.serve_config import canonical_text, with_readable_config
from .._manifest.rayservice.spec import KIND, validate_service
from .._render.objects.service_endpoints import serve_url
from .._store.rayservice import ServiceRecord
from .._store.records import list_records, read_record
from .clusters import await_keeper
from .drive import drive
from .local_files import read_service_code
from .owners import incidents_of, owner_change, tear_down
from .revisions import cause_of, history_of, roll_back, wanted_revision
from .session import Session
from .summaries import all_incidents


def ray_service(session: Session) -> Json:
    params, manifest = session.params, session.manifest(KIND)
    metadata = manifest.document["metadata"] if manifest else {}
    name, state = metadata.get("name") or params["name"], params["state"]
    terms = Terms(wait=params["wait"], timeout=params["wait_timeout"], record=params["record"])
    if state == "absent":
        context = session.connect(name, metadata.get("namespace"))
        removed = tear_down(session, context, ServiceRecord, name, partial(ServiceKind, terms=terms))
        if removed and removed.state.others:
            context.notes.append(
                f"Left in place, since the service does not own them: {', '.join(removed.state.others)}."
            )
        return {"service": None, "url": None, "release": None}
    if state in (PROMOTED, ABORTED):
        context, cause = session.connect(name, metadata.get("namespace")), cause_of(session, None).text
        begin = partial(begin_decision, context, name, state, cause, terms, check_mode=session.check_mode)
    else:
        context, edit = _edit(session, name, manifest)
        begin = partial(begin_service, context, name, edit, terms, check_mode=session.check_mode)
    kind = session.until_done(begin)
    session.scrubber.add(secrets_in([kind.record.readable(), kind.record.state.smoke_test]))
    if not session.check_mode:
        earlier = kind.record.state.findings
        drive(session, kind)
        context.notes += describe_findings(kind.record) if kind.record.state.findings != earlier else ()
        if kind.is_assigned:
            await_keeper(session, context, kind.record)
    service = kind.record
    if not service.spec.get("suspend"):
        context.notes.append(f"Requests go to {serve_url(service.document)}.")
        if service.state.keeper.get("enabled") is False:
            context.notes.append(
                "Without the keeper, a lost head can end the service until the next run. To have it, set keeper: true."
            )
    elif not state:
        context.notes.append(f"RayService {name} is suspended. To resume it, set state: present.")
    return {"service": _shown(session, service), "url": serve_url(service.document), "release": release_result(service)}


def _edit(session: Session, name: str, manifest: Manifest | None) -> tuple[Context, ServiceEdit]:
    params = session.params
    session.scrubber.add(secrets_in(params["smoke_test"] or {}))
    options = read_options(params["analysis"], params["canary"], params["smoke_test"])
    code = read_service_code(session, manifest.document if manifest else None)
    if manifest:
        # The folder's name is known only once the record has been read.
        session.warnings += validate_service(with_package(manifest.document, "0") if code else manifest.document)
    context = session.connect(name, manifest.document["metadata"].get("namespace") if manifest else None)
    client, document = context.client, manifest.document if manifest else None
    document = document and {**document, "metadata": {**document["metadata"], "namespace": client.namespace}}
    stored = read_record(client, ServiceRecord, name)
    for known in filter(None, [document, stored.document if stored else None]):
        session.scrubber.add(secrets_in(with_readable_config(known)))
    asked, revision = owner_change(session, document, manifest, client.namespace), None
    wanted = wanted_revision(session, has_manifest=bool(manifest))
    if stored and not (wanted or manifest or code) and params["state"] == "present" and resumes_a_failure(stored):
        context.notes.append("The stored revision has failed, so the service resumes with the last one that served.")
        wanted = "previous"
    if wanted and stored:
        revision = roll_back(session, context, stored, wanted, is_rolling=is_rolling(stored))
        asked = going_back(context, asked, stored, revision)
    return context, ServiceEdit(asked, cause_of(session, revision), params["restart_on_config_change"], options, code)


def ray_service_info(session: Session) -> Json:
    name = session.params["name"]
    context = session.connect(name)
    observer, services = ServiceObserver(context), list_records(context.client, ServiceRecord, name)
    keeper = KeeperPresence(context.client)
    shown = [
        {
            **keeper.noted_in(_shown(session, observer.with_status(service, acted=False)), service),
            "history": history_of(context.client, service),
            "release": release_result(service),
            "incidents": incidents_of(context.client, service, service.state.names),
        }
        for service in services
    ]
    return {"services": shown, "incidents": all_incidents(shown)}


def _shown(session: Session, service: ServiceRecord) -> Json:
    readable = with_readable_config(service.as_object())
    session.scrubber.add(secrets_in(readable["spec"]))
    shown: Json = redacted(readable)
    shown["spec"]["serveConfigV2"] = canonical_text(shown["spec"]["serveConfigV2"])
    return shown
