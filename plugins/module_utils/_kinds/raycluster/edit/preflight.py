"""Checks, before the first write, that the API server will take what a plan makes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from ...._common.errors import RayOpsError
from ...._common.objects import Json, Ref
from ...._engine.objects.live import try_create, try_object
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.lease import try_lease
from ...._kube.quota import quota_problems, read_quotas
from ...._kube.resources import POD
from ...._kube.usage import usage_source
from ...._render.names import pod_prefix
from ...._render.pod.replica import place_pod
from ..kueue.marks import for_the_queue
from ..plan import model
from ..plan.metadata import stamped_pod
from ..plan.model import NewReplica, Policy
from ..steps.apply import as_sent, owned, random_suffix
from ..steps.reconcile import Pass

#: Without these the server, or for a PodGroup Volcano's webhook, refuses a Pod whatever else it says.
POD_PREREQUISITES = frozenset({"ServiceAccount", "PriorityClass", "RuntimeClass", "PodGroup"})


class QuotaExceeded(RayOpsError):
    """The plan does not fit a ResourceQuota."""


def preflight(
    client: Client, forecast: Pass, policy: Policy, also_created: Collection[Ref], new_pods: Counter[str]
) -> dict[Ref, Json]:
    """Returns the changed objects as they would be, and adds what the Pods come to need of a quota to `new_pods`.

    `also_created` are other documents that do not exist yet.
    """
    plan, record, trial = forecast.plan, forecast.snapshot.record, client.dry_run()
    created = {*also_created, *(change.ref for change in plan.objects if change.verb == "create")}
    for_pods = {ref for ref in created if ref.kind in POD_PREREQUISITES}
    try_lease(client, record.lease_name)
    would_be = {
        change.ref: try_object(client, as_sent(change, record), created)
        for change in plan.objects
        if change.verb != "delete"
    }
    if plan.delete:
        trial.delete(POD, plan.delete[0].pod.name, plan.delete[0].pod.uid)
    if plan.relabel:
        trial.patch(POD, plan.relabel[0].pod.name, {"metadata": plan.relabel[0].patch})
    examples = {replica.group.name: replica for replica in plan.create}
    required = _required_pods(forecast, policy)
    usage = {
        name: _try_pod(trial, forecast, replica, for_pods, is_required=bool(required[name]))
        for name, replica in examples.items()
    }
    if required:
        new_pods.update(_check_quota(client, forecast, policy, usage, required))
    return would_be


def _required_pods(forecast: Pass, policy: Policy) -> Counter[str]:
    """By group, the new Pods that have to fit. One that the autoscaler alone asks for need not."""
    pods: Counter[str] = Counter()
    for group, _ in forecast.plan.create:
        pods[group.name] += group.hosts
    return pods - Counter({group.name: policy.optional(group) * group.hosts for group in forecast.spec.groups})


def _try_pod(trial: Client, forecast: Pass, replica: NewReplica, coming: Collection[Ref], *, is_required: bool) -> str:
    """Returns what the Pod counts for in a quota, after defaults and webhooks where the server shows them."""
    spec, group = forecast.spec, replica.group
    template = owned(stamped_pod(spec, group), forecast.snapshot.record)
    replica_name = f"{group.name[:57]}-{random_suffix()}" if group.hosts > 1 else ""
    template = for_the_queue(template, forecast.snapshot.record, forecast.plan, replica, replica_name)
    pod = place_pod(template, spec, group, pod_prefix(spec, group) + random_suffix(), 0, replica_name)
    what = "the head Pod" if group.is_head else f"a Pod of worker group {group.name}"
    try:
        pod = try_create(lambda: trial.request("POST", POD.path(trial.namespace), what, pod), coming) or pod
    except ApiError as error:
        # The server knows nothing of the quota that this plan frees; that sum is ours to do.
        frees = forecast.plan.delete or forecast.snapshot.departing()
        if not error.is_quota:
            raise
        if is_required and not frees:
            raise QuotaExceeded(str(error)) from error
    return usage_source(pod["spec"])


def _check_quota(
    client: Client, forecast: Pass, policy: Policy, usage: dict[str, str], required: Counter[str]
) -> Counter[str]:
    plan = forecast.plan
    leaving = [*(removal.pod for removal in plan.delete), *forecast.snapshot.departing()]
    end: Counter[str] = Counter()
    for name, count in required.items():
        end[usage[name]] += count
    end.subtract(pod.usage_source for pod in leaving if not pod.finished)
    stages, in_queue = [end], forecast.spec.settings.kueue
    rolling = {pod.group for pod, reason in plan.delete if reason == model.OUTDATED and pod.ready}
    for group in forecast.spec.groups:
        unavailable, surge = policy.bounds(group.desired_replicas)
        if group.name in rolling and group.name in usage and surge and not unavailable and not in_queue:
            # Here no old replica goes before a new one is Ready, so one more has to fit beside them.
            beside = Counter({usage[group.name]: group.hosts})
            beside.subtract(
                p.usage_source for p in leaving if not p.finished and (p.group != group.name or not p.ready)
            )
            stages.append(beside)
    problems = quota_problems(read_quotas(client), stages)
    if problems:
        raise QuotaExceeded(
            f"RayCluster {forecast.spec.name} would have exceeded quota in namespace {client.namespace}: "
            f"{'; '.join(problems)}. Ask for a larger ResourceQuota, or lower the replicas or their resources."
        )
    return end
