"""The secret values that Pods are given, so that what those Pods print can be shown without them."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import HIDDEN, Scrubber, hide_in_text, redacted, secrets_in
from .._kube.client import Client
from .._kube.resources import POD, SECRET
from .._manifest.raycluster.model import ClusterSpec
from .._ray.pods import Pod
from .._render.secret_names import secret_names, secrets_read_by

#: 32 random bytes in base64 or hex: the shape of the tokens that this collection, KubeRay and Ray make.
_TOKEN_SHAPE = re.compile(r"[A-Za-z0-9+/]{43}=|(?<![\w-])(?:[\w-]{43}|[0-9a-f]{64})(?![\w-])")
#: One line of a longer value is hidden too, unless it is as short as a brace or a field's name.
_SHORTEST_LINE = 16
#: hide_in_text slows down with the length of its text times the matches in it.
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
        lines = {line for value in values for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE}
        self._scrubber = Scrubber(values | lines)

    @classmethod
    def of_cluster(cls, client: Client, spec: ClusterSpec, pods: Iterable[Pod]) -> PodSecrets:
        """One live Pod of each revision shows what a webhook has added, or an earlier spec had."""
        names = {(pod.group, pod.revision): pod.name for pod in pods}.values()
        return cls(client, [pod for name in names if (pod := client.get(POD, name))], spec)

    def hide_in_text(self, text: str) -> str:
        known: str = self._scrubber.scrub(text)
        hidden = "".join(map(hide_in_text, _BLOCK.findall(known)))
        return _TOKEN_SHAPE.sub(HIDDEN, hidden) if self.unread else hidden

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
