"""The steps of an analysis. What they read is stored with the trial, so any driver can go on with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...._common.objects import Json
from ...._common.words import plural
from ...._diagnose.diagnoser import Stuck
from ...._engine.context import Wait
from ...._engine.step import Preview, Step
from ...._ray.serve_metrics import Tally, report_seconds, total
from ...._store.rayservice import ServiceRecord
from ...._store.trial import Trial
from ..status import ClusterView
from .gauge import Comparison
from .smoke import TRIES

if TYPE_CHECKING:
    from ..kind import ServiceKind

#: In `actions`.
TRAFFIC = "Traffic"
#: What came of an analysis.
PASSED, WORSE, NO_TRAFFIC, TOO_FEW, UNREADABLE, OFF = (
    "passed",
    "failed",
    "no traffic",
    "too few requests",
    "unreadable",
    "off",
)
POLL_SECONDS = 2.0


class Worse(Stuck):
    """The new version's answers are clearly worse."""

    def __init__(self, message: str, findings: Json) -> None:
        super().__init__(message)
        self.findings = findings


@dataclass(frozen=True)
class _OfTrial(Step):
    trial: Trial
    views: Mapping[str, ClusterView]

    def _lag(self) -> float:
        return max((report_seconds(view.snapshot.record.spec) for view in self.views.values()), default=0)

    def _compare(self, kind: ServiceKind) -> Comparison:
        return kind.gauge.compare(kind.record, self.trial, self.views)


class FirstReading(_OfTrial):
    """Of the old version, from which its recent answers are counted."""

    def apply(self, kind: ServiceKind) -> Wait:
        service = kind.record
        marks = kind.gauge.read(service, self.views.get(service.state.active)).marks()
        now = kind.client.now()
        return _storing(kind, service.with_trial(began=now, marks=marks))


class Baseline(_OfTrial):
    """The old version's answers, just before the new one gets its first request."""

    def apply(self, kind: ServiceKind) -> Wait:
        service, trial, now = kind.record, self.trial, kind.client.now()
        analysis, view = service.release.analysis, self.views.get(service.state.active)
        if not analysis.seconds:
            return _storing(kind, service.with_trial(baseline={}))
        old = kind.gauge.read(service, view)
        # Errors may be long past, or may have begun a moment ago. Only the next report tells.
        is_in_doubt = total(old.lifetime.values()).errors or (not old.counters and view and view.answers)
        if is_in_doubt and now < trial.began + self._lag():
            return Wait(
                min(POLL_SECONDS, self._lag()), f"{service.name}: counting the errors of the version that serves"
            )
        recent = old.since_marks(trial)
        baseline = {
            **old.lifetime,
            **{name: one for name, one in recent.items() if one.requests >= analysis.min_requests},
        }
        new = kind.gauge.read(service, self.views.get(trial.cluster))
        # Where the old version could not be read, or could not answer, its silence says nothing about the traffic.
        was_heard = trial.ladder and trial.marks and old.counters and view and view.answers
        service = service.with_trial(
            baseline=baseline,
            heard_since=trial.began if was_heard else 0,
            marks={**old.marks(), **new.marks()},
            requests=total(recent.values()).requests,
        )
        return _storing(kind, service)


class Arrived(_OfTrial):
    """Notes that the traffic is where this rung has it, or in place that the new version runs."""

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        if self.trial.in_steps:
            kind.context.log.add("update", TRAFFIC, f"{self.trial.rung.traffic:.0f}%", self.trial.cluster)

    def apply(self, kind: ServiceKind) -> Wait:
        service, trial, now = kind.record, self.trial, kind.client.now()
        if not trial.ladder and service.release.analysis.seconds:
            if trial.is_tainted and kind.lasted(f"reports {trial.began}") < self._lag():
                return Wait(min(POLL_SECONDS, self._lag()))
            # Until now the old replicas have answered too.
            service = _marked_anew(service, self._compare(kind))
        kind.store(service.with_trial(routed=trial.rung.traffic, moved=now))
        self.describe(kind, Preview())
        line = f"{service.name}: {trial.cluster} has {trial.rung.traffic:.0f}% of the traffic"
        return Wait(line=line if trial.ladder else "")


class Watch(_OfTrial):
    """In every pass while the new version has traffic."""

    def apply(self, kind: ServiceKind) -> None:
        if kind.record.release.analysis.seconds and not (self.trial.is_tainted and self.trial.routed is None):
            _judge(kind.record, self._compare(kind), with_latency=self.trial.has_passed)


@dataclass(frozen=True)
class Hold(_OfTrial):
    """Lets the rung's time pass."""

    #: False for a task that only takes what is due.
    waits: bool = True

    def apply(self, kind: ServiceKind) -> Wait | None:
        service, trial, now = kind.record, self.trial, kind.client.now()
        release, lag = service.release, self._lag()
        kind.ended(kind.serve_clock)
        due, outcome, comparison = trial.moved + release.interval * (not trial.is_last), OFF, None
        if release.analysis.seconds:
            comparison = self._compare(kind)
            outcome = _outcome(service, comparison)
            if outcome == NO_TRAFFIC:
                due = max(due, (trial.heard_since or trial.moved) + lag)
            elif trial.is_last or trial.is_first_step:
                due = max(due, trial.moved + max(release.analysis.seconds, lag))
        if now < due:
            return Wait(min(POLL_SECONDS, due - now), _progress(service, comparison)) if self.waits else None
        findings = _findings(service, trial, comparison, outcome)
        if comparison:
            _judge(service, comparison, with_latency=True)
            service = _marked_anew(service, comparison) if outcome == PASSED else service
        if findings["analysis"] == UNREADABLE:
            kind.context.warnings.append(
                f"The new version was not analysed, because {kind.gauge.silence}. Until the proxies' counters can be "
                "read, guard releases with smoke_test."
            )
        return _storing(kind, service.with_trial(has_passed=True).with_state(findings=findings))


def has_stood_up(service: ServiceRecord, comparison: Comparison, lag: float, now: float) -> bool:
    """For a version that runs in place, and that nobody has watched to the end."""
    trial, seconds = comparison.trial, max(service.release.analysis.seconds, lag)
    needed = lag if _outcome(service, comparison) == NO_TRAFFIC else seconds + lag * (not trial.moved)
    return now - (trial.moved or trial.began) >= needed and not comparison.complaint(service)


def _storing(kind: ServiceKind, service: ServiceRecord) -> Wait:
    kind.store(service)
    return Wait()


def _judge(service: ServiceRecord, comparison: Comparison, *, with_latency: bool) -> None:
    if said := comparison.complaint(service, with_latency=with_latency):
        message = f"The new version is worse than the old one. {said} Correct that, or change the option analysis."
        raise Worse(message, _findings(service, comparison.trial, comparison, WORSE))


def _outcome(service: ServiceRecord, comparison: Comparison) -> str:
    if not comparison.new.counters:
        return UNREADABLE
    if any(one.requests >= service.release.analysis.min_requests for one in comparison.of_new.values()):
        return PASSED
    # A smoke test is counted too.
    return TOO_FEW if _requests(comparison) > TRIES else NO_TRAFFIC


def _requests(comparison: Comparison) -> int:
    return comparison.trial.requests + total([*comparison.of_old.values(), *comparison.of_new.values()]).requests


def _marked_anew(service: ServiceRecord, comparison: Comparison) -> ServiceRecord:
    trial, least = comparison.trial, service.release.analysis.min_requests
    recent = {name: one for name, one in comparison.of_old.items() if one.requests >= least}
    return service.with_trial(
        baseline={**(trial.baseline or {}), **recent},
        marks={**trial.marks, **comparison.old.marks(), **comparison.new.marks()},
        requests=_requests(comparison),
    )


def _findings(service: ServiceRecord, trial: Trial, comparison: Comparison | None, outcome: str) -> Json:
    earlier, answers = service.state.findings, total(comparison.of_new.values()) if comparison else Tally()
    step = {
        "traffic": round(trial.rung.traffic) if trial.ladder else 100,
        "measured": comparison.measured() if comparison else None,
        "requests": answers.requests,
        "errors": answers.errors,
    }
    steps = [one for one in earlier.get("steps", ()) if one["traffic"] != step["traffic"]]
    has_passed = earlier.get("analysis") == PASSED and outcome != WORSE
    return {"analysis": PASSED if has_passed else outcome, "steps": [*steps, step]}


def _progress(service: ServiceRecord, comparison: Comparison | None) -> str:
    if not comparison:
        return ""
    answers = total(comparison.of_new.values())
    return f"{service.name}: the new version has had {plural(answers.requests, 'request')}, {answers.errors} with a 5xx"
