"""What a task's result says about a release."""

from __future__ import annotations

from collections.abc import Iterator

from ...._common.objects import Json
from ...._common.words import plural
from ...._engine import operation
from ...._store.rayservice import ServiceRecord
from ...._store.trial import ALL_AT_ONCE
from ..outcome import is_paused
from .ladder import scaled
from .watch import NO_TRAFFIC, PASSED, TOO_FEW, UNREADABLE

_UNMEASURED = {
    NO_TRAFFIC: "the service has no traffic",
    TOO_FEW: "no application had analysis.min_requests",
    UNREADABLE: "the proxies' counters could not be read",
}
_STATES = {operation.RUNNING: "running", operation.FAILED: "failed"}


def release_result(service: ServiceRecord) -> Json:
    """Of the last change."""
    release, findings = service.release, service.state.findings
    seen = {step["traffic"]: step for step in findings.get("steps", ())}
    steps = {
        round(rung.traffic): {"old_capacity": round(rung.old), "new_capacity": round(rung.new)}
        for below, rung in zip(release.ladder, release.ladder[1:])
        if rung.traffic != below.traffic
    }
    blank = {"measured": None, "requests": None, "errors": None}
    return {
        "state": "paused" if is_paused(service) else _STATES.get(operation.phase_of(service), "succeeded"),
        "analysis": findings.get("analysis"),
        "steps": [{"traffic": share, **steps.get(share, {}), **seen.get(share, blank)} for share in {**steps, **seen}],
        "peak": release.peak or None,
    }


def describe_steps(service: ServiceRecord) -> Iterator[str]:
    """For a preview."""
    release = service.release
    for step in release_result(service)["steps"] if release.ladder != ALL_AT_ONCE else ():
        workers = sum(count for _, count in scaled(release.sizes, _exact(service, step["traffic"])).values())
        yield (
            f"Step to {step['traffic']}% of the traffic, with the old cluster at {step['old_capacity']}% and the new "
            f"one at {step['new_capacity']}% ({plural(workers, 'worker')})."
        )
    if release.peak:
        requests = "".join(f", {amount} {name}" for name, amount in release.peak.items() if name != "pods")
        yield f"At its peak the upgrade takes {plural(release.peak['pods'], 'Pod')}{requests}."


def describe_findings(service: ServiceRecord) -> Iterator[str]:
    findings = service.state.findings
    if findings.get("analysis") in _UNMEASURED:
        yield f"Nothing was measured of the new version, because {_UNMEASURED[findings['analysis']]}."
    for step in findings["steps"] if findings.get("analysis") == PASSED else ():
        is_share = step["measured"] is not None and step["traffic"] < 100
        share = f", and {step['measured']:.0f}% was measured" if is_share else ""
        yield (
            f"The new version was given {step['traffic']}% of the traffic{share}. It answered {step['errors']} of "
            f"{plural(step['requests'], 'request')} with a 5xx."
        )


def _exact(service: ServiceRecord, share: int) -> float:
    return next(rung.new for rung in service.release.ladder[1:] if round(rung.traffic) == share)
