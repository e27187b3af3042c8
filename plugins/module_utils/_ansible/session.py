"""One call of a module: its connection, its waits, and the one place where errors become failures."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import Scrubber, public_names, secrets_in
from .._common.terminal import printable
from .._engine.context import Context, Wait
from .._engine.plan import Digest, NotApproved, RunPlan
from .._kube.client import Client
from .._kube.credentials import connect
from .._kube.errors import ApiError, ConnectionFailed
from .._kube.transport import Transport
from .._manifest.load import Manifest, identify, load_manifest
from .._manifest.raycluster.model import Settings, cluster_spec
from .._render.objects.other_documents import budget_warnings
from .._store.raycluster import ClusterRecord
from .._store.raycronjob import CronRecord
from .._store.rayjob import JobRecord
from .._store.rayservice import ServiceRecord
from .._store.records import read_record
from .garbage import rare_collections
from .options import CONNECTION, check_numbers, connection_options
from .waiter import Outcome, Waiter

_KINDS = (ClusterRecord, JobRecord, ServiceRecord, CronRecord)
_MOST_CHANGES = 500
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
#: The results that may hold what a Pod or a server said.
_PRINTED = ("msg", "logs", "warnings", "notes")
#: The options that are no part of a plan's request: how it is made, waited for and reported, and where its parts are.
_NOT_REQUESTED = frozenset(
    {
        *CONNECTION,
        *("approved_plan", "change_cause", "wait", "wait_timeout", "cluster_timeout", "queue_timeout"),
        *("log_dest", "artifacts_dest", "bundle_dest", "rerun"),
        *("src", "definition", "initial_definition", "patches", "working_dir", "search_path"),
    }
)
_KUBECONFIG_SECRETS = ("token", "password", "client-key-data", "client-secret", "id-token", "refresh-token")


def read_file(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise RayOpsError(f"Cannot read src {path}: {error.strerror}. Give the path of a manifest file.") from error


class Session:
    def __init__(
        self,
        params: Json,
        *,
        check_mode: bool,
        diff: bool,
        show: Callable[[str], None] = lambda _line: None,
        is_abandoned: Callable[[], bool] = lambda: False,
        read_file: Callable[[str], bytes] = read_file,
    ) -> None:
        """`show` prints a line of progress. `read_file` gives a file of `src`, which it may have to decrypt."""
        self.params = params
        self.check_mode = check_mode
        self.scrubber = Scrubber()
        self.warnings: list[str] = []
        self._shows_diff = diff
        self.show = show
        self.is_abandoned = is_abandoned
        self.read_file = read_file
        self.plan = RunPlan()
        #: Whether it has ended because that is not the approved one.
        self.is_refused = False
        self._name = ""
        self._context: Context | None = None

    def connect(self, name: str | None = None, written_namespace: str | None = None) -> Context:
        """The namespace is the option's, else the manifest's, else the kubeconfig context's."""
        transport = self._transport()
        namespace = self.params["namespace"] or written_namespace or transport.connection.namespace or "default"
        check_label("namespace", namespace)
        check_label("name", name)
        return self.open(Client(transport, namespace), name)

    def open(self, client: Client, name: str | None) -> Context:
        self._name = name or ""
        self.scrubber.spare([self._name, client.namespace])
        given = {key: value for key, value in self.params.items() if key not in _NOT_REQUESTED and value is not None}
        self.plan.asks("options", {**given, "name": name, "namespace": client.namespace})

        def say(line: str) -> None:
            self.show(self.shown(f"{client.namespace}/{line}"))

        self._waiter = Waiter(client, say, self.is_abandoned, self.warnings, self.params.get("queue_timeout"))
        self._context = self._waiter.context
        self._context.plan = self.plan
        return self._context

    def clients_in_namespaces(self, client: Client) -> list[Client]:
        """For the option `namespaces`."""
        listed = list(dict.fromkeys(filter(None, map(str.strip, self.params["namespaces"] or ()))))
        for namespace in listed:
            check_label("namespace", namespace)
        self.scrubber.spare(listed)
        return [client.in_namespace(namespace) for namespace in listed] or [client]

    def until_done(self, run_pass: Callable[[], Outcome | Wait], *, keeps_pods: bool = False) -> Outcome:
        return self._waiter.until_done(run_pass, keeps_pods=keeps_pods)

    def _transport(self) -> Transport:
        options = connection_options(self.params)
        self._hide([options["api_key"], options["password"], *_credentials_in(options["kubeconfig"])])
        self._hide([*secrets_in(options["kubeconfig"])])
        self._hide(re.findall(r"://[^/:@]*:([^/]+)@", options["proxy"] or ""))
        self._hide([options["proxy_headers"][key] for key in ("proxy_basic_auth", "basic_auth")])
        connection = connect(options)
        self.warnings += connection.warnings
        return Transport(connection)

    @property
    def has_manifest(self) -> bool:
        return self.params["definition"] is not None or bool(self.params["src"])

    def manifest(self, kind: str, otherwise: Any = None) -> Manifest | None:
        """`otherwise` is read where the options give none."""
        source = self.params["definition"] if self.has_manifest else otherwise
        if self.params["src"]:
            source = self.read_file(self.params["src"])
        name, patches, image = self.params["name"], self.params["patches"], self.params["image"]
        if self.params.get("state") in ("absent", "released") and source is not None:
            # A mistake in the file must not stand in the way of a teardown.
            return Manifest({"kind": kind, "metadata": identify(source, kind, name, patches)}, (), ())
        if source is None:
            if (patches or image) and self.params.get("state") not in ("absent", "released"):
                raise RayOpsError(f"{'patches' if patches else 'image'} needs a manifest. Give src or definition too.")
            return None
        manifest = load_manifest(source, kind, name, patches, (image or "").strip())
        self.scrubber.add(secrets_in([manifest.document, *manifest.others]))
        # One that is made from the stored spec changes with that.
        written = (
            [manifest.document, *manifest.others]
            if self.has_manifest
            else [self.params.get("initial_definition"), patches]
        )
        self.plan.asks("manifest", written)
        self.scrubber.spare(public_names(manifest.document))
        self.warnings += [*manifest.warnings, *_budget_warnings(manifest)]
        return manifest

    def run(self, work: Callable[[Session], Json], *, writes: bool, previews_first: bool = False) -> Json:
        """Returns the task's result."""
        try:
            check_numbers(self.params)
            with rare_collections():
                text = self.params.get("approved_plan")
                self.plan.approved = None if text is None else Digest.parse(text)
                if self.plan.approved and not (self.check_mode or previews_first):
                    self._hold_to_the_approved_plan(work)
                result = work(self)
                if self.check_mode:
                    self.plan.check(self.plan.items.values())
        except RayOpsError as error:
            result = {**getattr(error, "result", {}), "failed": True, "msg": str(error)}
            self.is_refused = isinstance(error, NotApproved)
            if isinstance(error, ApiError):
                self._hide_stored_secrets()
        except Exception as error:  # noqa: BLE001
            result = {"failed": True, "msg": unexpected(error)}
        context = self.close()
        actions = context.log.to_json() if context else []
        # Without `invocation`, ansible-core 2.19 adds the arguments, which `async` stores and -vvv shows.
        result = {"changed": bool(actions), **result, "invocation": {}}
        if writes:
            result.update(
                plan=self._described_plan(actions),
                actions=actions,
                notes=list(dict.fromkeys(context.notes if context else ())),
            )
        if self._shows_diff and context and context.diff:
            result["diff"] = {"prepared": self.shown(context.diff)}
        self.warnings += context.client.warnings if context else ()
        if self.warnings:
            result["warnings"] = list(dict.fromkeys(self.warnings))
        return {key: (self.shown if key in _PRINTED else self.scrubber.scrub)(value) for key, value in result.items()}

    def close(self) -> Context | None:
        if self._context:
            self._context.locks.release()
            self._waiter.forget_pods()
        return self._context

    def _hold_to_the_approved_plan(self, work: Callable[[Session], Json]) -> None:
        """All of the run is checked before its first write, and each edit again as it is made."""
        preview = Session(
            self.params, check_mode=True, diff=False, is_abandoned=self.is_abandoned, read_file=self.read_file
        )
        result = preview.run(work, writes=True)
        # How a job has ended is for the real run to tell.
        if result.get("failed") and "job" not in result:
            self.warnings += result.get("warnings", ())
            raise RayOpsError(f"{result['msg']}\nNothing was changed." if preview.is_refused else result["msg"])

    def _described_plan(self, actions: list[Json]) -> Json:
        lines = [line for item in self.plan.items.values() if item.times for line in item.describe()]
        return {"digest": str(self.plan.digest), "actions": actions, "changes": self.shown(lines[:_MOST_CHANGES])}

    def shown(self, text: Any) -> Any:
        """Secrets are looked for again at the end, since a colour may have stood in the middle of one."""
        if isinstance(text, str):
            return self.scrubber.scrub(printable(self.scrubber.scrub(text)))
        return [*map(self.shown, text)] if isinstance(text, list) else text

    def _hide(self, secrets: list[Any]) -> None:
        self.scrubber.add(str(secret) for secret in secrets if secret)

    def _hide_stored_secrets(self) -> None:
        """The API server may quote a value of the stored spec, which this run's options need not hold."""
        if not (self._context and self._name):
            return
        for kind in _KINDS:
            try:
                record = read_record(self._context.client, kind, self._name)
            except RayOpsError as error:
                if isinstance(error, ConnectionFailed) or (isinstance(error, ApiError) and error.status >= 429):
                    # Each further read would wait out its own retries.
                    return
                continue
            self.scrubber.add(secrets_in(record.readable()) if record else ())


def check_label(what: str, value: str | None) -> None:
    if value and not _DNS_LABEL.fullmatch(value):
        raise RayOpsError(f"The {what} {value!r} is not valid. Use lower-case letters, digits and '-', at most 63.")


def _budget_warnings(manifest: Manifest) -> list[str]:
    kind = next(kind for kind in _KINDS if manifest.document["kind"] == kind.KIND)
    fields = kind(manifest.document).cluster_fields() if manifest.others else None
    if not fields:
        return []
    return budget_warnings(cluster_spec({**manifest.document, "spec": fields}, Settings()), manifest.others)


def _credentials_in(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        own = [value[key] for key in _KUBECONFIG_SECRETS if isinstance(value.get(key), str)]
        return own + _credentials_in(list(value.values()))
    return [found for item in value for found in _credentials_in(item)] if isinstance(value, list) else []


def unexpected(error: Exception) -> str:
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" at {Path(trace.tb_frame.f_code.co_filename).name}:{trace.tb_lineno}" if trace else ""
    return (
        f"Unexpected {type(error).__name__}{where}: {str(error)[:300]}. This is a bug in rayops.k8s: please report "
        "it. Running again is safe."
    )
