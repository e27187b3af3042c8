"""Takes a version that has failed, or is no longer wanted, down its ladder and away."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ...._engine import operation
from ...._engine.step import Await, Step, Store
from ...._store.rayservice import ServiceRecord
from ...._store.trial import Trial
from ..code.config_maps import RestoreConfigMaps
from ..outcome import on_rung
from ..serving import Serving, Stage
from ..steps import AwaitServe
from .begin import with_next_trial
from .ladder import at_capacity, scaled, sizes_of
from .traffic import limit_both, route
from .watch import Arrived

#: For the open requests of a bad version, whose quota the old cluster may need.
_MOST_SECONDS_IF_BAD = 10


def withdraw(serving: Serving, service: ServiceRecord) -> Stage:
    """Leaves the old cluster at its full size, with the trial of the change that has overtaken this one, if any."""
    active, has_failed = service.state.active, operation.phase_of(service) == operation.FAILED
    if has_failed:
        yield RestoreConfigMaps()
    while (trial := service.trial) and trial.at:
        is_lost = not serving.answers(trial.cluster) or not trial.is_exposed
        if is_lost or (trial.is_bad and serving.answers(active)):
            service = on_rung(service, 0)
        else:
            service = yield from _hold_rung(serving, service, trial)
            yield from _settle(serving, service, trial)
            service = on_rung(service, _rung_below(trial))
        yield Store(service)
        yield Await()
    if not trial:
        return service
    if trial.ladder:
        service = yield from _hold_rung(serving, service, trial)
        service = yield from _give_up_cluster(serving, service, has_failed=has_failed)
    else:
        yield from serving.keep(service, active, service.state.active_config)
    cluster = serving.observed.clusters.get(active)
    if cluster and (trial.in_steps or not trial.ladder):
        is_larger = any(size[1] > trial.old_sizes.get(name, [0, 0])[1] for name, size in sizes_of(cluster.spec).items())
        if is_larger:
            yield from serving.await_fewer_replicas(service, active, service.state.active_config)
        yield from serving.size(
            cluster.spec, trial.old_sizes, shrinks=False, restored=service.state.active_options.get("groups")
        )
    if has_failed:
        service = service.with_clusters(service.state.retiring([service.state.pending])).without_trial()
    else:
        service = with_next_trial(service, serving.observed.clusters, trial.old_sizes)
    yield Store(service)
    yield Await()
    return service


def _hold_rung(serving: Serving, service: ServiceRecord, trial: Trial) -> Stage:
    state = service.state
    yield from route(serving, service, trial, None)
    yield from serving.keep(service, state.active, at_capacity(state.active_config, trial.rung.old))
    yield from limit_both(service, trial, serving.observed.views)
    if trial.at:
        yield from serving.keep(service, trial.cluster, at_capacity(state.trial_config, trial.rung.new))
        yield from serving.heal(service, state.active)
    if trial.routed is not None:
        return service
    yield Arrived(trial, serving.observed.views)
    return service.with_trial(routed=trial.rung.traffic, moved=serving.now)


def _settle(serving: Serving, service: ServiceRecord, trial: Trial) -> Iterator[Step]:
    """Undoes what the rung above has changed, and sees that the old cluster can take the traffic of the one below."""
    rung, above, active = trial.rung, trial.ladder[min(trial.at + 1, len(trial.ladder) - 1)], service.state.active
    old, new = (serving.observed.clusters.get(name) for name in (active, trial.cluster))
    if new and rung.new < above.new:
        yield from serving.await_fewer_replicas(service, new.name, at_capacity(service.state.trial_config, rung.new))
        yield from serving.size(new.spec, scaled(trial.new_sizes, rung.new), shrinks=True, force=True)
    missing = "" if serving.answers(active) or not rung.traffic else "it cannot answer"
    if old and rung.old > above.old:
        yield from serving.size(old.spec, scaled(trial.old_sizes, rung.old), shrinks=False)
        missing = serving.obstacle(service, active, at_capacity(service.state.active_config, rung.old)) or missing
    if missing:
        yield AwaitServe(active, serving.view(active), missing)


def _rung_below(trial: Trial) -> int:
    """The traffic goes back as far as the old cluster's capacity allows, in one move."""
    same = [at for at, rung in enumerate(trial.ladder[: trial.at]) if rung[:2] == trial.rung[:2]]
    return min(same, default=trial.at - 1)


def _give_up_cluster(serving: Serving, service: ServiceRecord, *, has_failed: bool) -> Stage:
    trial, state = service.trial, service.state
    if not trial or trial.cluster not in state.names:
        return service
    delay = min(service.deletion_delay, _MOST_SECONDS_IF_BAD if trial.is_bad else math.inf)
    due = math.ceil(trial.moved + delay) if trial.moved and delay else 0
    if not (has_failed or trial.in_steps):
        return service.with_clusters(state.retiring([trial.cluster], due))
    yield from serving.await_requests(trial.cluster, due)
    return (yield from serving.remove(service, [trial.cluster]))
