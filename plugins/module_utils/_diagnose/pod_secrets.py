"""The secret values that Pods are given, so that what those Pods print can be shown without them."""

from __future__ import annotations

import base64
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .._common.credential_text import credential_spans
from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import Scrubber, redacted, secrets_in
from .._common.scrubber import hide_spans
from .._kube.client import Client
from .._kube.resources import POD, SECRET
from .._manifest.raycluster.model import ClusterSpec
from .._ray.pods import Pod
from .._render.pod.secret_names import secret_names, secrets_read_by

#: 32 random bytes in base64 or hex: the shape of the tokens that this collection, KubeRay and Ray make.
_TOKEN_SHAPE = re.compile(r"[A-Za-z0-9+/]{43}=|(?<![\w-])(?:[\w-]{43}|[0-9a-f]{64})(?![\w-])")
#: One line of a longer value is hidden too, unless it is as short as a brace or a field's name.
_SHORTEST_LINE = 16
_LONGEST_BEGINNING = 1024
#: What looks like a credential is also hidden where it stands bare, within this many lines.
_BLOCK = re.compile(r"(?:[^\n]*\n|[^\n]+){1,400}")


class PodSecrets:
    def __init__(self, client: Client, pods: Sequence[Json], spec: ClusterSpec | None = None) -> None:
        """With `spec`, those of every group too: a job's log holds what its tasks print on any worker."""
        #: Why each Secret that could not be read was not.
        self.unread: list[str] = []
        values = {value for pod in pods for value in secrets_in(pod["spec"])}
        values.update(secrets_in(spec.raw) if spec else ())
        names = {name for pod in pods for name in secret_names(pod["spec"])}
        for name in sorted(names.union(secrets_read_by(spec) if spec else ())):
            values.update(self._read(client, name))
        self._scrubber = Scrubber()
        #: The first lines of values that have more.
        self.beginnings: set[str] = set()
        self.add(values)

    @classmethod
    def of_cluster(cls, client: Client, spec: ClusterSpec, pods: Iterable[Pod]) -> PodSecrets:
        """One live Pod of each revision shows what a webhook has added, or an earlier spec had."""
        names = {(pod.group, pod.revision): pod.name for pod in pods}.values()
        return cls(client, [pod for name in names if (pod := client.get(POD, name))], spec)

    def add(self, values: Iterable[str]) -> None:
        for value in values:
            self._scrubber.add([value, *(line for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE)])
            start = value.strip()[:_LONGEST_BEGINNING]
            self.beginnings.update(start[: match.end()] for match in re.finditer("\n", start))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        yield from self._scrubber.spans(text)
        yield from (match.span() for match in _TOKEN_SHAPE.finditer(text)) if self.unread else ()
        found = sorted(credential_spans(text))
        yield from found
        for block in _BLOCK.finditer(text) if found else ():
            inside = found[bisect(found, (block.start(), 0)) : bisect(found, (block.end(), 0))]
            again = Scrubber(text[start:end] for start, end in inside).spans(block[0])
            yield from ((block.start() + start, block.start() + end) for start, end in again)

    def hide_in_text(self, text: str) -> str:
        return hide_spans(text, self.spans(text))

    def hide_in_object(self, value: Any) -> Any:
        return redacted(self._hide_in_messages(self._scrubber.scrub(value)))

    def _hide_in_messages(self, value: Any) -> Any:
        """A status or an event may quote what a container or its probe printed."""
        if isinstance(value, list):
            return [self._hide_in_messages(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: self.hide_in_text(item) if key == "message" and isinstance(item, str) else self._hide_in_messages(item)
            for key, item in value.items()
        }

    def _read(self, client: Client, name: str) -> list[str]:
        try:
            secret = client.request("GET", SECRET.path(client.namespace, name), f"Secret {name}", patience=3)
        except RayOpsError as error:
            if getattr(error, "status", None) != 404:
                self.unread.append(str(error))
            return []
        return [base64.b64decode(value or "").decode(errors="replace") for value in secret.get("data", {}).values()]
