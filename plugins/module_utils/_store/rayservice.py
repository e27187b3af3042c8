"""The record of a RayService, which says which of its clusters is active, pending or retired."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from .._common.objects import Json
from .._manifest.rayservice.serve_config import with_readable_config
from .record import Record, State

_DEFAULT_DELAY = 60


@dataclass(frozen=True)
class ServiceState(State):
    active: str = ""
    #: Stored before that cluster is made, so that none is ever orphaned.
    pending: str = ""
    #: By cluster, when it is due for removal, in seconds since the epoch.
    retired: dict[str, int] = field(default_factory=dict)
    #: By cluster, the Serve options that are fixed at its start.
    started_with: dict[str, Json] = field(default_factory=dict)
    #: By cluster, the config last sent, for a Ray that does not report it.
    sent: dict[str, str] = field(default_factory=dict)
    #: Until an operation has succeeded: the last config that served on the active cluster.
    active_config: Json = field(default_factory=dict)
    #: With it, that revision's excludeHeadPodFromServeSvc, under the same name.
    active_options: Json = field(default_factory=dict)
    #: How many clusters have been named.
    named: int = 0
    #: The stable Services, listed before they are made, so that none is orphaned by a change of name.
    services: tuple[str, ...] = ()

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

    def without(self, names: Collection[str]) -> ServiceState:
        return dataclasses.replace(
            self,
            active="" if self.active in names else self.active,
            pending="" if self.pending in names else self.pending,
            retired={name: at for name, at in self.retired.items() if name not in names},
        )

    def retiring(self, names: Collection[str], due: int = 0) -> ServiceState:
        rest = self.without(names)
        return dataclasses.replace(rest, retired={**rest.retired, **dict.fromkeys(filter(None, names), due)})

    def due_by(self, latest: float) -> ServiceState:
        """A delay that was shortened also counts for the clusters that already wait."""
        return dataclasses.replace(
            self, retired={name: min(at, math.ceil(latest)) for name, at in self.retired.items()}
        )

    def aiming_at(self, name: str) -> ServiceState:
        """Any other pending cluster has no traffic, and so is due at once."""
        rest = self if self.pending == name else self.retiring([self.pending])
        return rest if name == self.active else dataclasses.replace(rest.without([name]), pending=name)

    def promoting(self, name: str, now: float, delay: int) -> ServiceState:
        if name == self.active:
            return self
        rest = self.retiring([self.active], math.ceil(now + delay) if delay else 0).without([name])
        return dataclasses.replace(rest, active=name)

    def with_new_cluster(self, service: Record, options: Json) -> ServiceState:
        """The name is derived, not drawn, so that check mode shows the one that the run will use."""
        seed = f"{service.name} {service.generation} {self.named}"
        name = f"{service.name}-{hashlib.sha256(seed.encode()).hexdigest()[:5]}"
        counted = dataclasses.replace(self, named=self.named + 1)
        if name in self.names:
            return counted.with_new_cluster(service, options)
        return dataclasses.replace(counted.aiming_at(name), started_with={**self.started_with, name: options})


@dataclass(frozen=True)
class ServiceRecord(Record):
    KIND = "RayService"
    STATE = ServiceState

    state: ServiceState = field(default_factory=ServiceState)

    @property
    def spec(self) -> Json:
        return dict(self.document["spec"])

    @property
    def deletion_delay(self) -> int:
        return int(self.spec.get("rayClusterDeletionDelaySeconds", _DEFAULT_DELAY))

    def cluster_fields(self) -> Json:
        return dict(self.spec["rayClusterConfig"])

    def readable(self) -> Json:
        return with_readable_config(self.document)

    def with_clusters(self, state: ServiceState) -> ServiceRecord:
        """Forgets what was noted about clusters that `state` no longer names."""
        return dataclasses.replace(self, state=state).with_state(
            started_with={name: value for name, value in state.started_with.items() if name in state.names},
            sent={name: value for name, value in state.sent.items() if name in state.names},
            active_config=state.active_config if state.active else {},
        )
