"""Plans and progress in words."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..._common.objects import Json
from ..._common.redact import redacted
from ..._common.words import listed, plural
from ..._diagnose.trouble import trouble_of
from ..._manifest.raycluster.model import ClusterSpec
from ..._ray.pods import Pod
from ..._reconcile.changes import changes, restart_cause
from ..._store.raycluster import Record
from . import model
from .head import workers_go_with
from .model import Plan
from .snapshot import Snapshot

_MOST_FIELDS = 40
_MOST_GROUPS = 6
_SIGNS = {"create": "+", "submit": "+", "stop": "-", "delete": "-", "drain": "-"}


def describe_plan(live: Record | None, target: Record, actions: Sequence[Json], plan: Plan) -> str:
    """The text of `--diff`."""
    spec, old_spec = target.spec(), live.spec() if live else None
    title = f"RayCluster {spec.name} in namespace {spec.namespace}"
    moved = live and live.generation != target.generation
    lines = [f"{title}: generation {live.generation} -> {target.generation}" if live and moved else title]
    if live:
        lines += field_lines(
            {**live.document, "settings": live.state.settings}, {**target.document, "settings": target.state.settings}
        )
    examples = {(pod.group, reason): pod for pod, reason in plan.delete}
    head = next((pod for (_, reason), pod in examples.items() if pod.is_head and reason == model.OUTDATED), None)
    for action in actions:
        reason, pod = action["reason"], examples.get((action["group"], action["reason"]))
        if pod and reason == model.OUTDATED:
            reason = f"restart caused by {restart_cause(pod, old_spec, spec)}"
        elif head and reason == model.HEAD_RESTART and workers_go_with(spec, head):
            reason = f"every Pod is replaced with the head, because {workers_go_with(spec, head)}"
        lines.append(diff_line({**action, "reason": reason}))
    return "\n".join(lines) + "\n"


def field_lines(before: Json, after: Json) -> list[str]:
    """Found on the real values and shown from the redacted ones, so a changed secret is named and not shown."""
    shown = {change.path: change for change in changes(redacted(before), redacted(after))}
    lines = [
        f"~ {path}: {_value(shown[path].before)} -> {_value(shown[path].after)}"
        if path in shown
        else f"~ {path}: (hidden)"
        for path, _, _ in changes(before, after)
    ]
    more = len(lines) - _MOST_FIELDS
    return lines[:_MOST_FIELDS] + ([f"~ and {plural(more, 'more field')}"] if more > 0 else [])


def _value(value: Any) -> str:
    text = "(unset)" if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return text if len(text) <= 120 else f"{text[:117]}..."


def diff_line(action: Json) -> str:
    return f"{_SIGNS.get(action['verb'], '~')} {describe_action(action)}"


def describe_action(action: Json) -> str:
    names, more = action["names"], action["count"] - len(action["names"])
    where = "head" if action["group"] == "headgroup" else f"group {action['group']}"
    what = f"{plural(action['count'], action['kind'])} ({where})" if action["group"] else action["kind"]
    named = f" {', '.join(names)}{f' and {more} more' if more else ''}" if names else ""
    return f"{action['verb']} {what}{named}: {action['reason']}"


def progress_line(spec: ClusterSpec, snapshot: Snapshot, plan: Plan | None = None) -> str:
    head, parts = snapshot.pods.head, []
    if not spec.suspended:
        parts.append(f"head {'Ready' if head.ready else _activity(head)}" if head else "no head")
        for group in spec.groups:
            pods = [pod for pod in snapshot.pods.workers_by_group.get(group.name, ()) if not pod.terminating]
            waits = Counter(_activity(pod) for pod in pods if not pod.ready and not pod.drain)
            why = ", ".join(f"{count} {activity}" for activity, count in waits.most_common(3))
            ready = sum(pod.ready and not pod.drain for pod in pods)
            parts.append(
                f"{group.name} {ready}/{group.desired_replicas * group.hosts} Ready{f' ({why})' if why else ''}"
            )
    if len(parts) > _MOST_GROUPS:
        parts[_MOST_GROUPS:] = [plural(len(parts) - _MOST_GROUPS, "more group")]
    held = plan.held if plan else []
    counts = {
        "to roll": plan.to_roll if plan else 0,
        "draining": sum(not step.obstacle for step in held),
        "terminating": sum(pod.terminating for pod in snapshot.pods),
    }
    parts += [f"{count} {what}" for what, count in counts.items() if count]
    blocked = [f"{step.pod.name} waits: {step.obstacle}" for step in held if step.obstacle]
    parts += [listed(blocked, 1)] if blocked else []
    return f"{spec.name}: {'; '.join(parts) or 'suspended'}"[:900]


def _activity(pod: Pod) -> str:
    trouble = trouble_of(pod)
    return f"{trouble.summary}: {trouble.cause[:160]}" if pod.unschedulable and not pod.node else trouble.summary
