"""Plans and progress in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...._common.objects import Json
from ...._common.words import listed, plural, start_of
from ...._diagnose.trouble import trouble_of
from ...._engine.actions import MISSING, ActionLog
from ...._engine.changes import changes
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.nodes import Drain
from ...._ray.pods import Pod
from ...._render.revision import revision, revision_inputs
from ...._store.raycluster import ClusterRecord
from ..observe.snapshot import Snapshot
from ..plan import model
from ..plan.head import workers_go_with
from ..plan.model import Plan

_MOST_GROUPS = 6


def log_drain(log: ActionLog, drain: Drain) -> None:
    pod = drain.pod
    if not (pod.drain and pod.drain.accepted and pod.drain.node_id == drain.node_id):
        log.add("drain", "Pod", drain.reason, pod.name, pod.group)
    for replica in drain.restarts:
        log.add("restart", "ServeReplica", "Ray before 2.60 does not move it", replica.name.partition("::")[2])


def log_forecast(log: ActionLog, plan: Plan) -> None:
    for change in plan.objects:
        log.add_object(change)
    for drain in plan.drain:
        log_drain(log, drain)
    for held in plan.held:
        if held.obstacle and not held.pod.drain:
            log.add("drain", "Pod", held.reason, held.pod.name, held.pod.group)
    for pod, reason in plan.delete:
        log.add("delete", "Pod", reason, pod.name, pod.group)
    for group, _ in plan.create:
        # Names are drawn when a Pod is made, so a forecast has none.
        log.add("create", "Pod", MISSING, group=group.name, count=group.hosts)
    for pod, _, reason in plan.relabel:
        log.add("update", "Pod", reason, pod.name, pod.group)


def with_causes(actions: Sequence[Json], live: ClusterRecord | None, target: ClusterRecord, plan: Plan) -> list[Json]:
    """For the diff: each restart with the fields that cause it."""
    spec, old_spec = target.spec, live.spec if live else None
    explained = []
    examples = {(pod.group, reason): pod for pod, reason in plan.delete}
    head = next((pod for (_, reason), pod in examples.items() if pod.is_head and reason == model.OUTDATED), None)
    for action in actions:
        reason, pod = action["reason"], examples.get((action["group"], action["reason"]))
        if pod and reason == model.OUTDATED:
            reason = f"restart caused by {restart_cause(pod, old_spec, spec)}"
        elif head and reason == model.HEAD_RESTART and workers_go_with(spec, head):
            reason = f"every Pod is replaced with the head, because {workers_go_with(spec, head)}"
        explained.append({**action, "reason": reason})
    return explained


def restart_cause(pod: Pod, before: ClusterSpec | None, after: ClusterSpec) -> str:
    """The fields that make this Pod outdated, if it was made from `before`."""
    old, new = (
        next((group for group in (spec.head, *spec.groups) if group.name == pod.group), None) if spec else None
        for spec in (before, after)
    )
    if new and revision(after, new) == pod.revision and pod.node in after.settings.avoided_nodes:
        return f"the evacuation of node {pod.node}"
    if not before or not old or not new or revision(before, old) != pod.revision:
        return "an earlier edit"
    fields = [change.path for change in changes(revision_inputs(before, old), revision_inputs(after, new))]
    return listed(fields) or "the loss of the token"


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
    return (
        f"{trouble.summary}: {start_of(trouble.cause, 160)}" if pod.unschedulable and not pod.node else trouble.summary
    )
