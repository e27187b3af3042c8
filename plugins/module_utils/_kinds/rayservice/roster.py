"""Which of a RayService's clusters is active, pending or retired. It is kept in the record's state."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from ..._common.objects import Json
from ..._store.workload import Workload

_DEFAULT_DELAY = 60


def deletion_delay(workload: Workload) -> int:
    return int(workload.spec.get("rayClusterDeletionDelaySeconds", _DEFAULT_DELAY))


@dataclass(frozen=True)
class Roster:
    active: str = ""
    #: Stored before that cluster is made, so that none is ever orphaned.
    pending: str = ""
    #: By cluster, when it is due for removal, in seconds since the epoch.
    retired: dict[str, int] = field(default_factory=dict)
    #: By cluster, the Serve options that are fixed at its start.
    started_with: dict[str, Json] = field(default_factory=dict)
    #: By cluster, the config last sent, for a Ray that does not report it.
    sent: dict[str, str] = field(default_factory=dict)
    #: How many clusters have been named.
    named: int = 0

    @classmethod
    def of(cls, workload: Workload) -> Roster:
        known = {item.name for item in dataclasses.fields(cls)}
        return cls(**{key: value for key, value in workload.state.items() if key in known})

    def into(self, workload: Workload) -> Workload:
        names = self.names
        kept = dataclasses.replace(
            self,
            started_with={name: value for name, value in self.started_with.items() if name in names},
            sent={name: value for name, value in self.sent.items() if name in names},
        )
        return workload.with_state(**{key: value or None for key, value in vars(kept).items()})

    @property
    def names(self) -> list[str]:
        """In the order in which they are preferred for reuse."""
        return [name for name in (self.active, self.pending, *sorted(self.retired)) if name]

    @property
    def target(self) -> str:
        """The cluster that a run works on."""
        return self.pending or self.active

    def due(self, now: float) -> list[str]:
        return sorted(name for name, at in self.retired.items() if at <= now)

    def without(self, names: Collection[str]) -> Roster:
        return dataclasses.replace(
            self,
            active="" if self.active in names else self.active,
            pending="" if self.pending in names else self.pending,
            retired={name: at for name, at in self.retired.items() if name not in names},
        )

    def retiring(self, names: Collection[str], due: int = 0) -> Roster:
        rest = self.without(names)
        return dataclasses.replace(rest, retired={**rest.retired, **dict.fromkeys(filter(None, names), due)})

    def due_by(self, latest: float) -> Roster:
        """A delay that was shortened also counts for the clusters that already wait."""
        return dataclasses.replace(
            self, retired={name: min(at, math.ceil(latest)) for name, at in self.retired.items()}
        )

    def aiming_at(self, name: str) -> Roster:
        """Any other pending cluster has no traffic, and so is due at once."""
        rest = self if self.pending == name else self.retiring([self.pending])
        return rest if name == self.active else dataclasses.replace(rest.without([name]), pending=name)

    def promoting(self, name: str, now: float, delay: int) -> Roster:
        if name == self.active:
            return self
        rest = self.retiring([self.active], math.ceil(now + delay) if delay else 0).without([name])
        return dataclasses.replace(rest, active=name)

    def with_new_cluster(self, workload: Workload, options: Json) -> Roster:
        """The name is derived, not drawn, so that check mode shows the one that the run will use."""
        seed = f"{workload.name} {workload.generation} {self.named}"
        name = f"{workload.name}-{hashlib.sha256(seed.encode()).hexdigest()[:5]}"
        counted = dataclasses.replace(self, named=self.named + 1)
        if name in self.names:
            return counted.with_new_cluster(workload, options)
        return dataclasses.replace(counted.aiming_at(name), started_with={**self.started_with, name: options})
