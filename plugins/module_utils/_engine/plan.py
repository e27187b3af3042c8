"""A run's plan: what it was asked for, and each edit and disruption that this takes. Its digest can be approved.

A digest is `1-REQUEST-ITEM-ITEM...`, where an item that counts something ends in `xCOUNT`. A run is within it if it
has the same request, and no item that the digest lacks. So a run that was interrupted, and has less to do, still is.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._common.errors import Interrupted, RayOpsError
from .._common.redact import Scrubber, redacted, secrets_in

_DIGEST = re.compile(r"1-([0-9a-f]{24})((?:-[0-9a-f]{8}(?:x[0-9]{1,9})?)*)")
_MOST_LINES = 60


class NotApproved(Interrupted):
    """It is no verdict on anything that is stored."""


class Item(NamedTuple):
    #: The object, as in "RayCluster demo".
    subject: str
    #: What happens to it, as in "loses Pods of group cpu".
    what: str
    #: Tells it from another edit with the same words. It holds no secret.
    identity: object = None
    #: For a person, such as the fields that change.
    lines: Sequence[str] = ()
    times: int = 1
    #: How many more times it would be, had nothing been lost. Healing can bring those back before the real run.
    margin: int = 0
    #: Whether work that is running now would be lost.
    ends_work: bool = False

    @property
    def key(self) -> str:
        return _hash([self.subject, self.what, self.identity])[:8]

    def describe(self) -> list[str]:
        return [
            f"{self.subject} {self.what}{f' ({self.times})' if self.times > 1 else ''}",
            *(f"  {one}" for one in self.lines),
        ]


class Digest(NamedTuple):
    request: str
    #: By an item's key, how many times it may be.
    items: Mapping[str, int]

    @classmethod
    def parse(cls, text: str) -> Digest:
        found = _DIGEST.fullmatch(text.strip())
        if not found:
            raise RayOpsError("approved_plan is not a plan's digest. Give the whole of plan.digest from a preview.")
        items = (item.partition("x") for item in found[2].split("-")[1:])
        return cls(found[1], {key: int(times or 1) for key, _, times in items})

    def __str__(self) -> str:
        items = (f"{key}x{times}" if times > 1 else key for key, times in sorted(self.items.items()))
        return "-".join(["1", self.request, *items])


class RunPlan:
    def __init__(self, approved: Digest | None = None) -> None:
        self.approved = approved
        self.items: dict[str, Item] = {}
        #: By cluster, the Pods that it needs beyond what it has, by their `usage_source`.
        self.new_pods: dict[str, Counter[str]] = {}
        self._request: dict[str, str] = {}
        self._scrubber = Scrubber()

    def aside(self) -> RunPlan:
        """For an owner's edits of its clusters, which follow from its own."""
        plan = RunPlan()
        plan.new_pods = self.new_pods
        return plan

    def asks(self, part: str, value: object) -> None:
        """With its secrets hidden, since a guess could be tried against the digest."""
        self._scrubber.add(secrets_in(value))
        self._request[part] = _hash(redacted(value))

    def asked(self, part: str) -> str:
        """A digest of that part of the request; empty if it has none."""
        return self._request.get(part, "")[:24]

    def add(self, items: Iterable[Item]) -> None:
        """Before they are carried out. Raises NotApproved."""
        hide = self._scrubber.scrub
        items = [item._replace(identity=hide(item.identity), lines=hide(list(item.lines))) for item in items]
        self.items.update({item.key: item for item in items})
        self.check(items)

    @property
    def digest(self) -> Digest:
        return Digest(_hash(self._request)[:24], {key: one.times + one.margin for key, one in self.items.items()})

    def check(self, items: Iterable[Item]) -> None:
        approved = self.approved
        if not approved:
            return
        beyond = [item for item in items if item.times > approved.items.get(item.key, 0)]
        is_other_request = approved.request != self.digest.request
        if not beyond and not is_other_request:
            return
        why = "The manifests, the code or the options are not" if is_other_request else "What is running is no longer"
        lines = [line for item in beyond for line in item.describe()]
        more = [f"and {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
        said = [f"This is not the approved plan. {why} as in the preview.", *(["Not approved:"] if lines else [])]
        raise NotApproved("\n".join([*said, *lines[:_MOST_LINES], *more, "Preview it again, and approve that plan."]))


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
