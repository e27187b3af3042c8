"""Takes a new cluster up its ladder, from its first Pod to all of the traffic."""

from __future__ import annotations

from collections.abc import Generator, Iterator

from ...._diagnose.diagnoser import Stuck
from ...._engine.step import Await, Fail, Later, Note, Step, Store
from ...._render.objects.service_endpoints import render_stable_services
from ...._store.rayservice import ServiceRecord
from ...._store.trial import Trial
from ...owner.clusters import DeployCluster, RemoveCluster
from ..outcome import is_paused, on_rung
from ..serving import Serving, Stage
from ..steps import AwaitServe
from ..target import Target
from .ladder import at_capacity, scaled, with_sizes
from .smoke import SmokeTest
from .traffic import limit_both, route
from .watch import POLL_SECONDS, Arrived, Baseline, FirstReading, Hold, Watch

_PAUSED_POLL_SECONDS = 2 * POLL_SECONDS


class Climb:
    def __init__(self, serving: Serving, target: Target) -> None:
        self._serving = serving
        self._views = serving.observed.views
        self._target = target

    def plan(self, service: ServiceRecord) -> Generator[Step, None, ServiceRecord | None]:
        """Returns the service once the new cluster can be promoted; None where the plan ends before."""
        while trial := service.trial:
            service = yield from self._reach(service, trial)
            trial = service.trial or trial
            if trial.at and trial.rung.traffic != trial.ladder[trial.at - 1].traffic and not trial.has_passed:
                if not self._serving.terms.wait and self._serving.is_kept():
                    yield Note(
                        f"RayCluster {trial.cluster} has {trial.rung.traffic:.0f}% of the traffic. The keeper goes on."
                    )
                    return None
                yield Hold(trial, self._views)
                service = service.with_trial(has_passed=True)
            if is_paused(service):
                yield Note(
                    f"Paused, with {trial.rung.traffic:.0f}% of the traffic on RayCluster {trial.cluster}. Go on with "
                    "promote_rayservice.yml or state: promoted, or back with abort_rayservice.yml or state: aborted."
                )
                yield Later(_PAUSED_POLL_SECONDS)
                return None
            if trial.is_last:
                break
            service = on_rung(service, trial.at + 1)
            yield Store(service)
            yield Await()
        return service

    def _reach(self, service: ServiceRecord, trial: Trial) -> Stage:
        serving, active = self._serving, service.state.active
        new_service = render_stable_services(service.document, self._target.spec())[-1]
        yield from route(serving, service, trial, new_service)
        if trial.rung.traffic:
            yield Watch(trial, self._views)
        yield from limit_both(service, trial, self._views)
        yield from serving.keep(service, active, at_capacity(service.state.active_config, trial.rung.old))
        if not trial.at:
            return (yield from self._prepare(service, trial))
        if trial.rung.traffic:
            yield from serving.heal(service, active, trial.cluster)
        yield from self._run_new(service, trial)
        if trial.rung.old < trial.ladder[trial.at - 1].old:
            yield from self._shrink_old(service, trial)
        if not trial.is_exposed:
            yield SmokeTest(serving.view(trial.cluster))
            yield Baseline(trial, self._views)
            return service.with_trial(baseline={})
        if trial.routed is None:
            yield Arrived(trial, self._views)
            return service.with_trial(routed=trial.rung.traffic)
        return service

    def _prepare(self, service: ServiceRecord, trial: Trial) -> Stage:
        """Steps count on the quota of every cluster that is retired."""
        for name, due in sorted(service.state.retired.items()) if trial.in_steps else ():
            yield from self._serving.await_requests(name, due)
            service = yield from self._serving.remove(service, [name])
        if service.release.analysis.seconds and not trial.began:
            yield FirstReading(trial, self._views)
        return service

    def _run_new(self, service: ServiceRecord, trial: Trial) -> Iterator[Step]:
        serving, name, target = self._serving, trial.cluster, self._target
        live, sizes = serving.observed.clusters.get(name), scaled(trial.new_sizes, trial.rung.new)
        grows = trial.rung.new > trial.ladder[trial.at - 1].new
        if trial.at == 1:
            if live and live.deleting:
                yield RemoveCluster(name)
            yield DeployCluster(with_sizes(target.document, sizes), target.settings)
            serving.built(name, sizes)
        elif not serving.is_foreseen(trial) and (not live or live.deleting):
            yield Fail(Stuck(f"RayCluster {name} was removed during the upgrade. Run again to start anew."))
        elif grows:
            yield from serving.size(live.spec if live else target.spec(), sizes, shrinks=False)
        is_out = trial.at > 1 and not serving.is_foreseen(trial) and not serving.answers(name)
        if is_out and trial.routed is not None and not trial.has_passed:
            # Its time with the traffic starts again.
            service = service.with_trial(routed=None)
            yield Store(service)
        missing = yield from serving.serve(service, name, at_capacity(target.config, trial.rung.new))
        if (missing and (grows or trial.is_last)) or is_out:
            yield AwaitServe(name, serving.view(name), missing or "it cannot answer")

    def _shrink_old(self, service: ServiceRecord, trial: Trial) -> Iterator[Step]:
        """Serve gives up its replicas first, so the workers that go are the ones that it has left."""
        serving, name = self._serving, service.state.active
        config = at_capacity(service.state.active_config, trial.rung.old)
        yield from serving.await_fewer_replicas(service, name, config)
        if cluster := serving.observed.clusters.get(name):
            yield from serving.size(cluster.spec, scaled(trial.old_sizes, trial.rung.old), shrinks=True)
