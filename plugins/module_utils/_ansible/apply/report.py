"""One result for all of a repository's parts."""

from __future__ import annotations

from collections.abc import Sequence

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._common.words import listed, plural, start_of
from ..._engine.actions import ActionLog
from ..._engine.context import Context
from ..._kinds.raycluster.status.compute import holds
from .part import Outcome

_MOST_ERRORS = 20


class PartsFailed(RayOpsError):
    def __init__(self, message: str, result: Json) -> None:
        super().__init__(message)
        self.result = result


def is_settled(preview: Outcome) -> bool:
    """Whether a real run would have nothing to do, to note or to wait for."""
    shown = _shown(preview)
    if preview.actions or not shown:
        return not preview.actions
    if shown["kind"] == "RayJob":
        return shown["status"].get("jobDeploymentStatus") in ("Complete", "Failed", "Suspended")
    is_up = holds(shown["status"], "Ready") and not holds(shown["status"], "UpgradeInProgress")
    return is_up or shown["kind"] == "RayCronJob" or bool(shown["spec"].get("suspend"))


def refuse_failed_previews(previews: Sequence[Outcome]) -> None:
    if failed := [preview for preview in previews if preview.error]:
        raise RayOpsError(
            "\n".join([f"Nothing was changed, since {len(failed)} of the objects cannot be applied:", *_errors(failed)])
        )


def report(context: Context, outcomes: Sequence[Outcome], left: Sequence[Ref], *, prunes: bool) -> Json:
    """Raises PartsFailed, with the result, if one has."""
    context.log.extend(_all_actions(outcomes))
    context.diff = "".join(dict.fromkeys(outcome.diff for outcome in outcomes))
    for outcome in outcomes:
        context.warnings += [f"{outcome.part.file or outcome.part.title}: {warning}" for warning in outcome.warnings]
        context.notes += outcome.notes if outcome.actions or not outcome.result else ()
    pruned = {outcome.part.ref for outcome in outcomes if not outcome.error}
    staying = [f"{ref.kind} {ref.name}" for ref in left if ref not in pruned]
    if staying and not prunes:
        context.warnings.append(
            f"These have left the set, and are still there: {listed(staying, 20)}. prune removes them."
        )
    objects = [_object(outcome) for outcome in outcomes]
    result = {
        "objects": objects,
        "left": staying,
        "drift": [*_drift(outcomes, objects), *(f"{one} has left the set" for one in staying)],
    }
    if failed := [outcome for outcome in outcomes if outcome.error]:
        lines = [
            f"Of {plural(len(outcomes), 'object')}, {len(failed)} could not be applied:",
            *_errors(failed),
        ]
        raise PartsFailed("\n".join(lines), result)
    return result


def _all_actions(outcomes: Sequence[Outcome]) -> ActionLog:
    """Several parts may have the same document, or need the keeper."""
    log, seen = ActionLog(), set()
    for action in (action for outcome in outcomes for action in outcome.actions):
        verb, kind, reason, group = (action[key] for key in ("verb", "kind", "reason", "group"))
        if unnamed := action["count"] - len(action["names"]):
            log.add(verb, kind, reason, group=group, count=unnamed)
        for name in (name for name in action["names"] if (verb, kind, name) not in seen):
            seen.add((verb, kind, name))
            log.add(verb, kind, reason, name, group)
    return log


def _object(outcome: Outcome) -> Json:
    part = outcome.part
    done = "unchanged" if not outcome.actions else "changed" if part.file else "removed"
    return {
        "kind": part.ref.kind,
        "name": part.ref.name,
        "file": part.file,
        "outcome": "skipped" if outcome.is_skipped else "failed" if outcome.error else done,
        "error": outcome.error,
    }


def _drift(outcomes: Sequence[Outcome], objects: Sequence[Json]) -> list[str]:
    lines = []
    for outcome, described in zip(outcomes, objects):
        fields = [
            line[2:].partition(":")[0] for item in outcome.plan.items.values() for line in item.lines if line[0] == "~"
        ]
        actions = [*dict.fromkeys(f"{one['verb']} {one['kind']}" for one in outcome.actions)]
        if described["outcome"] in ("changed", "removed"):
            lines.append(f"{outcome.part.title} differs: {listed(fields or actions)}")
        status = (_shown(outcome) or {}).get("status", {})
        if stale := status.get("activeServiceStatus", {}).get("rayClusterStatus", status).get("stalePods"):
            lines.append(f"{outcome.part.title} has {plural(stale, 'Pod')} with an older Secret or ConfigMap")
    return lines


def _shown(outcome: Outcome) -> Json | None:
    return next(
        (outcome.result[key] for key in ("cluster", "service", "job", "cron_job") if key in outcome.result), None
    )


def _errors(failed: Sequence[Outcome]) -> list[str]:
    lines = [
        f"- {': '.join(filter(None, [one.part.file, one.part.title, start_of(one.error, 3000)]))}" for one in failed
    ]
    return lines[:_MOST_ERRORS] + [f"- and {len(lines) - _MOST_ERRORS} more"] * (len(lines) > _MOST_ERRORS)
