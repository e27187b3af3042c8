"""A client for a preview of many records, which would otherwise each ask the API server much the same."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from .._common.objects import MANAGED_BY, MANAGER, Json
from .client import Client, Item
from .errors import ApiError
from .resources import Resource

Answer = TypeVar("Answer")


class SnapshotClient(Client):
    """It asks each question once. What it returns is shared, and must not be changed."""

    def __init__(self, client: Client) -> None:
        vars(self).update(vars(client))
        self._answers: dict[Hashable, Any] = {}
        self._asking: dict[Hashable, threading.Lock] = {}

    def once(self, question: Hashable, ask: Callable[[], Answer]) -> Answer:
        question = self.namespace, question
        with self._asking.setdefault(question, threading.Lock()):
            if question not in self._answers:
                self._answers[question] = ask()
        answer: Answer = self._answers[question]
        return answer

    def get(self, resource: Resource, name: str) -> Json | None:
        """The collection's own objects come from one list of each kind."""
        ours = self.once(("ours", resource), lambda: self._ours(resource))
        return ours.get(name) or self.once(("get", resource, name), lambda: Client.get(self, resource, name))

    def list_all(self, resource: Resource, convert: Callable[[Json], Item], **selectors: str) -> tuple[list[Item], str]:
        def ask() -> tuple[list[Json], str]:
            return Client.list_all(self, resource, lambda obj: obj, **selectors)

        found, version = self.once(("list", resource, *selectors.items()), ask)
        return [*map(convert, found)], version

    def may(self, verb: str, resource: Resource, subresource: str = "", name: str = "") -> bool:
        right = verb, resource, subresource, name
        return self.once(("may", *right), lambda: Client.may(self, *right))

    def _ours(self, resource: Resource) -> dict[str, Json]:
        if not resource.namespaced or resource.kind == "Pod":
            return {}
        try:
            found: list[Json] = Client.list_all(
                self, resource, lambda obj: obj, labelSelector=f"{MANAGED_BY}={MANAGER}"
            )[0]
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return {}
        # A list's items do not say what they are.
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return {obj["metadata"]["name"]: {**kind, **obj} for obj in found}
