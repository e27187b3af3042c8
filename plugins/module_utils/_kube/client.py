"""Raw JSON requests in one namespace."""

from __future__ import annotations

import copy
import json
import re
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

from .._common.objects import Json
from .errors import ApiError, Conflict
from .resources import BUILT_IN, Resource, api_root
from .transport import PATIENCE, Transport, backoff

PAGE_SIZE = 500
_LIST_RESTARTS = 8
_CONFLICT_TRIES = 8
#: It ends where a name would, since a mistyped `password=...` becomes a key.
_UNKNOWN_FIELD = re.compile(r'unknown field \\"([-\w./\[\]]+)')
_VERBS = {"GET": "read", "POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}

Item = TypeVar("Item")


class Client:
    def __init__(self, transport: Transport, namespace: str) -> None:
        self.transport = transport
        self.namespace = namespace
        self.page_size = PAGE_SIZE
        #: For the user, in order and once each. Copies of this client share them.
        self.warnings: dict[str, None] = {}
        #: UIDs of objects that a listing had to leave out.
        self.unreadable: set[str] = set()
        #: Whether these are the keeper's own credentials.
        self.is_keeper = False
        self._dry_run = False
        self._fences: tuple[Callable[[], None], ...] = ()
        self._discovered: dict[str, list[Json]] = {}

    def dry_run(self) -> Client:
        """A client whose writes the server checks and does not store."""
        client = copy.copy(self)
        client._dry_run = True
        return client

    def fenced(self, check: Callable[[], None]) -> Client:
        """A client that calls `check`, which may raise, before each try of each write."""
        client = copy.copy(self)
        client._fences = (*self._fences, check)
        return client

    def _pass_fences(self) -> None:
        for check in self._fences:
            check()

    def in_namespace(self, namespace: str) -> Client:
        client = copy.copy(self)
        client.namespace = namespace
        return client

    def with_page_size(self, size: int) -> Client:
        client = copy.copy(self)
        client.page_size = size
        return client

    def now(self) -> float:
        """On the API server's clock, the only one to compare its timestamps with."""
        return self.transport.clock.now()

    def served(self, api_version: str) -> list[Json]:
        """The discovery entries of an API version; none if it is not installed."""
        if api_version not in self._discovered:
            found = self._unless_missing("GET", api_root(api_version), f"the API {api_version}")
            self._discovered[api_version] = found["resources"] if found else []
        return self._discovered[api_version]

    def resource(self, api_version: str, kind: str) -> Resource | None:
        if (api_version, kind) in BUILT_IN:
            return BUILT_IN[api_version, kind]
        for entry in self.served(api_version):
            if entry["kind"] == kind and "/" not in entry["name"]:
                return Resource(api_version, kind, entry["name"], entry["namespaced"])
        return None

    def may(self, verb: str, resource: Resource, subresource: str = "", name: str = "") -> bool:
        """Whether these credentials have that right in the namespace. Anyone may ask, and nothing is stored."""
        group = resource.api_version.rpartition("/")[0]
        right = {"namespace": self.namespace, "verb": verb, "group": group, "resource": resource.plural}
        right.update(subresource=subresource, name=name)
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        review = self.request("POST", path, "a review of these rights", {"spec": {"resourceAttributes": right}})
        return bool(review["status"]["allowed"])

    def get(self, resource: Resource, name: str) -> Json | None:
        return self._unless_missing("GET", resource.path(self.namespace, name), f"{resource.kind} {name}")

    def list_all(self, resource: Resource, convert: Callable[[Json], Item], **selectors: str) -> tuple[list[Item], str]:
        """Every match and the list's resourceVersion. Only one page of raw objects is held at a time."""
        items: list[Item] = []
        token, restarts = "", 0
        while True:
            query = {**selectors, "limit": str(self.page_size), **({"continue": token} if token else {})}
            try:
                page = self.request("GET", resource.path(self.namespace), resource.plural, query=query)
            except ApiError as error:
                if error.status != 410 or restarts == _LIST_RESTARTS:
                    raise
                items, token, restarts = [], "", restarts + 1
                continue
            items.extend(map(convert, page["items"] or ()))
            token = page["metadata"].get("continue", "")
            if not token:
                return items, page["metadata"]["resourceVersion"]

    def create(self, resource: Resource, body: Json) -> Json:
        what = f"{resource.kind} {body['metadata']['name']}"
        return self.request("POST", resource.path(self.namespace), what, body)

    def update(self, resource: Resource, body: Json, subresource: str = "") -> Json:
        name = body["metadata"]["name"]
        return self.request("PUT", resource.path(self.namespace, name, subresource), f"{resource.kind} {name}", body)

    def patch(self, resource: Resource, name: str, merge_patch: Json, subresource: str = "") -> Json | None:
        """None if the object is gone."""
        path = resource.path(self.namespace, name, subresource)
        return self._unless_missing("PATCH", path, f"{resource.kind} {name}", merge_patch)

    def delete(
        self, resource: Resource, name: str, uid: str, resource_version: str = "", grace: int | None = None
    ) -> Json | None:
        """Deletes only the object with that UID. None if it was gone already; Conflict if its version moved on."""
        preconditions = {"uid": uid, **({"resourceVersion": resource_version} if resource_version else {})}
        options: Json = {"preconditions": preconditions, "propagationPolicy": "Background"}
        if grace is not None:
            options["gracePeriodSeconds"] = grace
        if self._dry_run:
            # With a body, the server takes a delete's options from it alone.
            options["dryRun"] = ["All"]
        try:
            return self._unless_missing(
                "DELETE", resource.path(self.namespace, name), f"{resource.kind} {name}", options
            )
        except Conflict as error:
            if not error.is_other_object:
                raise
            return None

    def request(
        self,
        method: str,
        path: str,
        what: str,
        body: Json | None = None,
        query: Mapping[str, str] | None = None,
        patience: float | None = None,
    ) -> Json:
        writes = method != "GET"
        parameters = {**(query or {}), **({"dryRun": "All"} if writes and self._dry_run else {})}
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        attempt = f"{_VERBS[method]} {what}" + (f" in namespace {self.namespace}" if "/namespaces/" in path else "")
        tries = 0
        while True:
            tries += 1
            response, repeated = self.transport.send(
                method,
                f"{path}?{urlencode(parameters)}" if parameters else path,
                body=None if body is None else json.dumps(body, separators=(",", ":")).encode(),
                headers={"Accept": "application/json", "Content-Type": content_type},
                patience=PATIENCE if patience is None else patience,
                before_try=self._pass_fences if writes else None,
            )
            answer = parse_object(response.data)
            if writes and self._dry_run:
                self._note_unknown_fields(what, response.headers.get("Warning", ""))
            if response.status < 300 and answer is not None:
                return answer
            error = api_error(attempt, response.status, response.data, repeated=repeated or tries > 1)
            if tries == _CONFLICT_TRIES or not _is_servers_own_conflict(error, body or {}):
                raise error
            time.sleep(backoff(tries))

    def _note_unknown_fields(self, what: str, header: str) -> None:
        for field in _UNKNOWN_FIELD.findall(header):
            advice = "is not a field that this Kubernetes has, so it is dropped. Check its spelling and indentation."
            self.warnings[f"In {what}, {field} {advice}"] = None

    def _unless_missing(self, method: str, path: str, what: str, body: Json | None = None) -> Json | None:
        try:
            return self.request(method, path, what, body)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def _is_servers_own_conflict(error: ApiError, body: Json) -> bool:
    """A conflict that is not about what we sent, such as two creates updating one ResourceQuota."""
    conditional = "resourceVersion" in (body.get("preconditions") or body.get("metadata") or {})
    return error.status == 409 and error.reason == "Conflict" and not conditional and not error.is_other_object


def parse_object(data: bytes) -> Json | None:
    try:
        parsed: Any = json.loads(data)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def api_error(attempt: str, status: int, data: bytes, *, repeated: bool = False) -> ApiError:
    answer = parse_object(data) or {}
    message = str(answer.get("message") or f"HTTP {status} {data[:200].decode(errors='replace').strip()}")
    error = Conflict if status == 409 else ApiError
    return error(attempt, status, str(answer.get("reason", "")), message, repeated=repeated)
