"""Puts the Pods that a plan makes in the queue."""

from __future__ import annotations

from ...._common.objects import Json
from ...._render.schedulers.kueue import REQUEUES, as_member, marked, pod_group_name, queued_alone
from ...._store.raycluster import ClusterRecord
from ..plan.model import NewReplica, Plan


def for_the_queue(pod: Json, record: ClusterRecord, plan: Plan, replica: NewReplica, replica_name: str) -> Json:
    spec, state, pod_group = record.spec, record.state, plan.pod_group
    if spec.settings.kueue or state.requeues:
        pod = marked(pod, {}, {REQUEUES: str(state.requeues)})
    if pod_group and (replica.group.name, replica.position) in plan.seated:
        # After the head, whose name is stored first: a late create by a run that has died joins the same group.
        name = pod_group.name or pod_group_name(spec, f"{state.head} {state.requeues}")
        return as_member(pod, pod_group._replace(name=name), replica.group)
    return queued_alone(pod, spec, replica.group, replica_name) if spec.settings.kueue else pod
