"""One call of a module: its connection, its slice, and the one place where errors become failures."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import Scrubber, public_names, secrets_in
from .._kube.client import Client
from .._kube.credentials import connect
from .._kube.errors import ApiError
from .._kube.transport import Transport
from .._manifest.load import Manifest, identify, load_manifest
from .._reconcile.actions import ActionLog
from .._reconcile.cursor import Cursor, Progress
from .._store.records import read_record
from .garbage import rare_collections
from .options import check_numbers, connection_options

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_KUBECONFIG_SECRETS = ("token", "password", "client-key-data", "client-secret", "id-token", "refresh-token")


class Session:
    def __init__(self, module: AnsibleModule) -> None:
        self.params: Json = module.params
        self.check_mode: bool = module.check_mode
        self._module = module
        carried = self.params.get("_slice")
        self.cursor = Cursor(**carried) if carried else Cursor()
        #: False in the slices after the first, which take what they need from the cursor.
        self.is_first = not carried
        self.progress = Progress(self.cursor, sliced=carried is not None)
        self.log = ActionLog(self.cursor.actions)
        self.scrubber = Scrubber()

    @cached_property
    def _transport(self) -> Transport:
        options = connection_options(self.params)
        self._hide([options["api_key"], options["password"], *_credentials_in(options["kubeconfig"])])
        self._hide([*secrets_in(options["kubeconfig"])])
        self._hide(re.findall(r"://[^/:@]*:([^/]+)@", options["proxy"] or ""))
        connection = connect(options)
        if not connection.verify and self.is_first:
            self.cursor.warnings.append(
                f"The certificate of {connection.host} is not verified, so anyone on the way can read the "
                "credentials. Set ca_cert and turn validate_certs on."
            )
        return Transport(connection)

    def client(self, name: str | None = None, written_namespace: str | None = None) -> Client:
        """The namespace is the option's, else the manifest's, else the kubeconfig context's."""
        cursor, transport = self.cursor, self._transport
        if self.is_first:
            cursor.name = name or ""
            cursor.namespace = (
                self.params["namespace"] or written_namespace or transport.connection.namespace or "default"
            )
            for what, value in (("namespace", cursor.namespace), ("name", cursor.name)):
                if value and not _DNS_LABEL.fullmatch(value):
                    raise RayOpsError(
                        f"The {what} {value!r} is not valid. Use lower-case letters, digits and '-', at most 63."
                    )
        self.scrubber.spare([cursor.name, cursor.namespace])
        return Client(transport, cursor.namespace)

    def manifest(self, kind: str) -> Manifest | None:
        source = self.params["definition"]
        if self.params["_src_content"] is not None:
            source = base64.b64decode(self.params["_src_content"])
        elif self.params["src"]:
            source = _read(self.params["src"])
        name, patches, image = self.params["name"], self.params["patches"], self.params["image"]
        if self.params.get("state") == "absent" and source is not None:
            # A mistake in the file must not stand in the way of a teardown.
            return Manifest({"kind": kind, "metadata": identify(source, kind, name, patches)}, (), ())
        if source is None:
            if (patches or image) and self.params.get("state") != "absent":
                raise RayOpsError(f"{'patches' if patches else 'image'} needs a manifest. Give src or definition too.")
            return None
        manifest = load_manifest(source, kind, name, patches, (image or "").strip())
        self.scrubber.add(secrets_in([manifest.document, *manifest.others]))
        self.scrubber.spare(public_names(manifest.document))
        if self.is_first:
            self.cursor.warnings += manifest.warnings
        return manifest

    def run(self, work: Callable[[Session], Json | None], *, writes: bool = True) -> None:
        """`work` returns the module's own return values, or None if the slice ended first."""
        failure: Json = {}
        try:
            check_numbers(self.params)
            with rare_collections():
                result = work(self)
        except RayOpsError as error:
            result, failure = dict(getattr(error, "result", {})), {"msg": str(error)}
            if isinstance(error, ApiError):
                self._hide_stored_secrets()
        except Exception as error:  # noqa: BLE001
            result, failure = {}, {"msg": _unexpected(error)}
        self.cursor.actions = self.log.to_json()
        outcome: Json = {"changed": bool(self.cursor.actions), **failure, **(result or {})}
        # Or ansible-core 2.19 adds the arguments, which `async` stores and -vvv shows, with any inline credentials.
        outcome["invocation"] = {}
        if self.params.get("_slice") is not None:
            outcome["_progress"] = self.progress.lines
        if result is None:
            self._module.exit_json(_slice=self._carried(), **self.scrubber.scrub(outcome))
        if writes:
            outcome.update(actions=self.cursor.actions, notes=self.cursor.notes)
        if self._module._diff and self.cursor.diff:
            outcome["diff"] = {"prepared": self.cursor.diff}
        for warning in self.cursor.warnings:
            self._module.warn(self.scrubber.scrub(warning))
        (self._module.fail_json if failure else self._module.exit_json)(**self.scrubber.scrub(outcome))

    def _carried(self) -> Json:
        cursor = dataclasses.asdict(self.cursor)
        return {**cursor, **{key: self.scrubber.scrub(cursor[key]) for key in ("diff", "warnings", "last_line")}}

    def _hide(self, secrets: list[Any]) -> None:
        self.scrubber.add(str(secret) for secret in secrets if secret)

    def _hide_stored_secrets(self) -> None:
        """The API server may quote a value of the stored spec, which this run's options need not hold."""
        if self.cursor.name:
            with contextlib.suppress(RayOpsError):
                record = read_record(Client(self._transport, self.cursor.namespace), self.cursor.name)
                self.scrubber.add(secrets_in(record.document) if record else ())


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise RayOpsError(f"Cannot read src {path}: {error.strerror}. Give the path of a manifest file.") from error


def _credentials_in(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        own = [value[key] for key in _KUBECONFIG_SECRETS if isinstance(value.get(key), str)]
        return own + _credentials_in(list(value.values()))
    return [found for item in value for found in _credentials_in(item)] if isinstance(value, list) else []


def _unexpected(error: Exception) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" at {Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}" if trace else ""
    return (
        f"Unexpected {type(error).__name__}{where}: {str(error)[:300]}. This is a bug in rayops.k8s: please report "
        "it. Running again is safe."
    )
