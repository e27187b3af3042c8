"""The record of a RayCronJob."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass, field
from datetime import timezone, tzinfo
from zoneinfo import ZoneInfo

from .._common.objects import Json
from .._manifest.raycronjob.schedule import Schedule, parse_schedule
from .._render.labels import CLUSTER
from .record import Record, State

FORBID, REPLACE, ALLOW = "forbid", "replace", "allow"
_HISTORY_LIMIT = 3


@dataclass(frozen=True)
class CronState(State):
    #: Ticks up to this time, in seconds since the epoch, have been started or skipped.
    settled_until: int = 0
    #: The options `concurrency` and `history_limit`, and those for its jobs' recovery, where they were given.
    options: Json = field(default_factory=dict)
    #: The time zone's rules, as a TZif file in base64, since the keeper's image may have none.
    zone_rules: str = ""
    #: The digest of the code that its jobs run.
    package: str = ""
    #: Whether that code holds a credential, which could be guessed with the digest and the rest of the code.
    code_has_credentials: bool = False
    #: Whether stored code is in a Secret. False in a record of an earlier release, until a task has moved it.
    code_in_secret: bool = False
    #: Of the last of its jobs that have ended. See `_kinds/raycronjob/results.py`.
    results: tuple[Json, ...] = ()


@dataclass(frozen=True)
class CronRecord(Record):
    KIND = "RayCronJob"
    STATE = CronState

    state: CronState = field(default_factory=CronState)

    @property
    def spec(self) -> Json:
        return dict(self.document["spec"])

    @property
    def insists_on_keeper(self) -> bool:
        return True

    @property
    def selected_cluster(self) -> str:
        return str(self.spec["jobTemplate"].get("clusterSelector", {}).get(CLUSTER, ""))

    @property
    def concurrency(self) -> str:
        return str(self.state.options.get("concurrency", FORBID))

    @property
    def history_limit(self) -> int:
        return int(self.state.options.get("history_limit", _HISTORY_LIMIT))

    def own_standing(self) -> str:
        return "Suspended" if self.spec.get("suspend") else "Scheduled"

    def zone(self) -> tzinfo:
        rules = base64.b64decode(self.state.zone_rules)
        return ZoneInfo.from_file(io.BytesIO(rules)) if rules else timezone.utc

    def schedule(self) -> Schedule:
        return parse_schedule(self.spec["schedule"], self.zone())

    def cluster_fields(self) -> Json:
        return dict(self.spec["jobTemplate"].get("rayClusterSpec", {}))

    def readable(self) -> Json:
        return {**self.document, "options": self.state.options}

    def intent(self) -> object:
        return self.generation, self.state.settings, self.state.package
