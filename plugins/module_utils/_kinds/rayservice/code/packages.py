"""An uploaded working_dir. The Serve config names it, so a rollback and a new head get the right one."""

from __future__ import annotations

import dataclasses
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._engine.context import Wait
from ...._engine.objects.live import read_objects
from ...._engine.objects.plan import ObjectChange, plan_objects
from ...._engine.step import Preview, Step, SyncObjects
from ...._kube.client import Client
from ...._manifest.rayservice.serve_config import canonical_text, serve_config
from ...._ray.jobs import Jobs, LocalCode
from ...._ray.nodes import RayUnreachable
from ...._store.history import current_revision
from ...._store.rayservice import ServiceRecord
from ...._store.service_code import (
    MOST_PACKAGE_BYTES,
    count_parts,
    find_package,
    package_file,
    package_refs,
    packages_in,
    read_package,
    render_package,
)
from ...owner.edit import OwnerChange
from ..status import ClusterView
from ..steps import AwaitServe

if TYPE_CHECKING:
    from ..kind import ServiceKind

#: Asking Ray for a package also keeps Ray from dropping it.
_RENEW_SECONDS = 300


class Package(NamedTuple):
    name: str
    digest: str
    content: bytes


def with_code(
    client: Client, change: OwnerChange, stored: ServiceRecord | None, code: LocalCode | None
) -> tuple[OwnerChange, Package | None]:
    document = change.document or (stored.document if stored else None)
    if code and document:
        package = _package_of(client, stored, code)
        return dataclasses.replace(change, document=with_package(document, package.name)), package
    earlier = packages_in(serve_config(stored.document)) if stored else []
    if earlier and change.document and change.state == "suspended":
        # A suspension is no word on the code.
        return dataclasses.replace(change, document=with_package(change.document, earlier[0])), None
    return change, None


def _package_of(client: Client, stored: ServiceRecord | None, code: LocalCode) -> Package:
    content = code.uploads[code.working_dir]
    if len(content) > MOST_PACKAGE_BYTES:
        raise RayOpsError(
            f"working_dir packs to {len(content):,} bytes, and a service stores {MOST_PACKAGE_BYTES:,} for its next "
            "head. List large files in a .rayignore, and load them from a volume or a URL."
        )
    name = code.digest[:16]
    if code.has_credentials():
        # Anyone with `view` reads the name, and could try passwords against a digest.
        name = (stored and find_package(client, stored, code.digest)) or secrets.token_hex(8)
    return Package(name, code.digest, content)


def with_package(document: Json, name: str) -> Json:
    config = serve_config(document)
    # The manifest may be yet to be validated.
    for application in config["applications"] if isinstance(config.get("applications"), list) else ():
        if isinstance(application, dict) and isinstance(runtime_env := application.get("runtime_env") or {}, dict):
            kept = {key: value for key, value in runtime_env.items() if key != "excludes"}
            application["runtime_env"] = {**kept, "working_dir": f"gcs://{package_file(name)}"}
    return {**document, "spec": {**document["spec"], "serveConfigV2": canonical_text(config)}}


def with_packages_noted(
    client: Client, service: ServiceRecord, package: Package | None
) -> tuple[ServiceRecord, list[ObjectChange]]:
    """Also returns the deletions of those that no revision has any more."""
    state, number = service.state, current_revision(service).number
    known = {**state.packages, **({package.name: [count_parts(package.content), number]} if package else {})}
    for name in packages_in(serve_config(service.document)):
        if name not in known:
            raise RayOpsError(
                f"spec.serveConfigV2 names {package_file(name)}, which RayService {service.name} does not hold. Give "
                "its folder as working_dir."
            )
        known[name] = [known[name][0], number]
    oldest, in_use = oldest_revision(service), packages_in(state.active_config, state.trial_config)
    kept = {name: entry for name, entry in known.items() if entry[1] >= oldest or name in in_use}
    unused = [ref for name in known.keys() - kept.keys() for ref in package_refs(service, name, known[name][0])]
    return service.with_state(packages=kept), plan_objects((), read_objects(client, sorted(unused)))


def oldest_revision(service: ServiceRecord) -> int:
    return int(min((entry["revision"] for entry in service.state.history), default=0))


class StoreCode(Step):
    """Once for each task that has the folder."""

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        self._sync(kind).describe(kind, preview)

    def apply(self, kind: ServiceKind) -> None:
        self._sync(kind).apply(kind)
        kind.package = None

    def _sync(self, kind: ServiceKind) -> Step:
        is_wanted = kind.package and kind.package.name in kind.record.state.packages
        return SyncObjects(render_package(kind.record, *kind.package)) if kind.package and is_wanted else Step()


@dataclass(frozen=True)
class UploadCode(Step):
    view: ClusterView | None
    config: Json
    #: Whether the config is about to be sent.
    is_needed: bool

    def apply(self, kind: ServiceKind) -> Wait | None:
        view, head = self.view, self.view.snapshot.pods.head if self.view else None
        for name in packages_in(self.config) if kind.record.state.packages else ():
            clock = f"package {name} {head and head.uid}"
            if not (view and head and (self.is_needed or kind.is_first(clock) or kind.lasted(clock) > _RENEW_SECONDS)):
                continue
            jobs = Jobs(kind.observer.dashboard(view, head))
            try:
                if not jobs.has_package(package_file(name)):
                    jobs.upload(package_file(name), read_package(kind.client, kind.record, name))
            except RayUnreachable as error:
                return (
                    AwaitServe(head.cluster, view, f"the code is not sent: {error}").apply(kind)
                    if self.is_needed
                    else None
                )
            kind.ended(clock)
            kind.lasted(clock)
        return None
