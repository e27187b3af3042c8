"""From the RayService modules' options to the engine, and back to their return values."""

from __future__ import annotations

from functools import partial

from .._common.objects import Json
from .._common.redact import redacted, secrets_in
from .._engine.context import no_such
from .._keeper.install import KeeperStart
from .._keeper.presence import KeeperPresence
from .._kinds.owner.kind import Terms
from .._kinds.rayservice.edit import ServiceEdit, begin_service, going_back, is_rolling
from .._kinds.rayservice.kind import ServiceKind
from .._kinds.rayservice.observe import ServiceObserver
from .._manifest.rayservice.serve_config import canonical_text, with_readable_config
from .._manifest.rayservice.spec import KIND, validate_service
from .._render.objects.service_endpoints import serve_url
from .._store.rayservice import ServiceRecord
from .._store.records import list_records, read_record
from .drive import drive
from .owners import owner_change, tear_down
from .revisions import cause_of, history_of, roll_back, wanted_revision
from .session import Session


def ray_service(session: Session) -> Json:
    params, manifest = session.params, session.manifest(KIND)
    metadata = manifest.document["metadata"] if manifest else {}
    if manifest and params["state"] != "absent":
        session.warnings += validate_service(manifest.document)
    name = metadata.get("name") or params["name"]
    context = session.connect(name, metadata.get("namespace"))
    namespace = context.client.namespace
    terms = Terms(wait=params["wait"], timeout=params["wait_timeout"], record=params["record"])
    if params["state"] == "absent":
        removed = tear_down(session, context, ServiceRecord, name, partial(ServiceKind, terms=terms))
        if removed and removed.state.others:
            context.notes.append(
                f"Left in place, since the service does not own them: {', '.join(removed.state.others)}."
            )
        return {"service": None, "url": None}
    document = {**manifest.document, "metadata": {**metadata, "namespace": namespace}} if manifest else None
    stored = read_record(context.client, ServiceRecord, name)
    for known in filter(None, [document, stored.document if stored else None]):
        session.scrubber.add(secrets_in(with_readable_config(known)))
    asked, revision = owner_change(session, document, manifest, namespace), None
    if wanted := wanted_revision(session, has_manifest=bool(manifest)):
        if not stored:
            raise no_such(KIND, context.client, name)
        revision = roll_back(session, context, stored, wanted, is_rolling=is_rolling(stored))
        asked = going_back(asked, stored, revision)
    edit = ServiceEdit(asked, cause_of(session, revision), params["restart_on_config_change"])
    kind = session.until_done(lambda: begin_service(context, name, edit, terms, check_mode=session.check_mode))
    if not session.check_mode:
        drive(session, kind)
        if kind.is_assigned and params["wait"]:
            session.until_done(KeeperStart(context, params["wait_timeout"]).run_pass)
    service = kind.record
    if not service.spec.get("suspend"):
        context.notes.append(f"Requests go to {serve_url(service.document)}.")
        if not service.has_keeper:
            context.notes.append(
                "Without the keeper, a lost head can end the service until the next run. To have it, set keeper: true."
            )
    elif not params["state"]:
        context.notes.append(f"RayService {name} is suspended. To resume it, set state: present.")
    return {"service": _shown(session, service), "url": serve_url(service.document)}


def ray_service_info(session: Session) -> Json:
    name = session.params["name"]
    context = session.connect(name)
    observer, services = ServiceObserver(context), list_records(context.client, ServiceRecord, name)
    keeper = KeeperPresence(context.client)
    return {
        "services": [
            {
                **keeper.noted_in(_shown(session, observer.with_status(service, acted=False)), service),
                "history": history_of(context.client, service),
            }
            for service in services
        ]
    }


def _shown(session: Session, service: ServiceRecord) -> Json:
    readable = with_readable_config(service.as_object())
    session.scrubber.add(secrets_in(readable["spec"]))
    shown: Json = redacted(readable)
    shown["spec"]["serveConfigV2"] = canonical_text(shown["spec"]["serveConfigV2"])
    return shown
