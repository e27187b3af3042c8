"""The record of a RayService, which says which of its clusters is active, pending or retired."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from .._common.objects import Json
from .._manifest.rayservice.serve_config import with_readable_config
from .record import Record, State
from .trial import Release, Trial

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
    #: With it, that revision's number, its stable `services`, and its excludeHeadPodFromServeSvc.
    active_options: Json = field(default_factory=dict)
    #: How the last change was to be released, and the request that its cluster has to answer first.
    release: Json = field(default_factory=dict)
    smoke_test: Json = field(default_factory=dict)
    #: How far a version has come that is neither accepted nor withdrawn yet, and its Serve config.
    trial: Json = field(default_factory=dict)
    trial_config: Json = field(default_factory=dict)
    #: What was measured of the last version that had a trial.
    findings: Json = field(default_factory=dict)
    #: By cluster, the proxies that end their kept-alive connections.
    limited: dict[str, list[str]] = field(default_factory=dict)
    #: By the name of each uploaded working_dir, the number of its Secrets and the last revision that had it.
    packages: dict[str, list[int]] = field(default_factory=dict)
    #: The GatewayClass, where the service has a Gateway and an HTTPRoute.
    gateway_class: str = ""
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

    @property
    def release(self) -> Release:
        return Release.from_json(self.state.release)

    @cached_property
    def trial(self) -> Trial | None:
        return Trial.from_json(self.state.trial) if self.state.trial else None

    def with_trial(self, **changes: object) -> ServiceRecord:
        # As it will be read back, so that an unchanged one is not written again.
        return self.with_state(trial=json.loads(json.dumps({**self.state.trial, **changes})))

    def without_trial(self) -> ServiceRecord:
        return self.with_state(trial={}, trial_config={})

    def cluster_fields(self) -> Json:
        return dict(self.spec["rayClusterConfig"])

    def readable(self) -> Json:
        return with_readable_config(self.document)

    def with_clusters(self, state: ServiceState) -> ServiceRecord:
        """Forgets what was noted about clusters that `state` no longer names."""
        return dataclasses.replace(self, state=state).with_state(
            started_with={name: value for name, value in state.started_with.items() if name in state.names},
            sent={name: value for name, value in state.sent.items() if name in state.names},
            limited={name: value for name, value in state.limited.items() if name in state.names},
            **({} if state.active else {"active_config": {}, "active_options": {}, "trial": {}, "trial_config": {}}),
        )
