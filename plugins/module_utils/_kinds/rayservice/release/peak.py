"""The most that both clusters take together on the way up a ladder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import reduce

from ...._common.objects import Json
from ...._common.quantity import format_quantity
from ...._kube.client import Client
from ...._kube.quota import quota_problems, read_quotas
from ...._kube.usage import Amounts, add, pod_usage, usage_source
from ...._manifest.raycluster.model import ClusterSpec
from ...._ray.pods import Pod
from ...._render.pod.assemble import render_pod
from ...._store.trial import Rung, Sizes
from ...raycluster.edit.preflight import QuotaExceeded
from .ladder import scaled

#: A cluster, and its full size.
Side = tuple[ClusterSpec, Sizes]


def stages(ladder: Sequence[Rung], old: Side, new: Side) -> list[Counter[str]]:
    """For each rung above the ground, the Pods by what they count for in a quota."""
    sources = [_sources(spec) for spec, _ in (old, new)]
    return [_pods(old, rung.old, sources[0]) + _pods(new, rung.new, sources[1]) for rung in ladder[1:]]


def peak_of(stages: Sequence[Counter[str]]) -> Json:
    """Pods, and requests by resource."""
    sums = [_amounts(stage) for stage in stages]
    names = sorted({name for amounts in sums for name in amounts if name.startswith("requests.")})
    most = {name.removeprefix("requests."): max(amounts.get(name, Fraction(0)) for amounts in sums) for name in names}
    requests = {
        name: format_quantity(amount, binary=name.endswith(("memory", "storage"))) for name, amount in most.items()
    }
    return {"pods": max(sum(stage.values()) for stage in stages), **requests}


def check_quota(client: Client, stages: Sequence[Counter[str]], replaced: Counter[str]) -> None:
    """`replaced` are the service's Pods, which the quota counts now."""
    changes = [{source: stage[source] - replaced[source] for source in {*stage, *replaced}} for stage in stages]
    if problems := quota_problems(read_quotas(client), changes):
        raise QuotaExceeded(
            f"The upgrade would have exceeded quota in namespace {client.namespace}: {'; '.join(problems)}. Nothing "
            "was changed. Lower canary.max_surge or maxSurgePercent, or ask for a larger ResourceQuota."
        )


def as_rendered(old: ClusterSpec, pods: Collection[Pod]) -> Counter[str]:
    """The old cluster's are counted as in `stages`, so that what a webhook has added cancels out."""
    sources = _sources(old)
    living = (pod for pod in pods if not pod.finished)
    return Counter(
        sources.get(pod.group, pod.usage_source) if pod.cluster == old.name else pod.usage_source for pod in living
    )


def _sources(spec: ClusterSpec) -> dict[str, str]:
    return {group.name: usage_source(render_pod(spec, group)["spec"]) for group in (spec.head, *spec.groups)}


def _pods(side: Side, capacity: float, sources: dict[str, str]) -> Counter[str]:
    spec, sizes = side[0], scaled(side[1], capacity)
    pods = Counter([sources[spec.head.name]])
    for group in (group for group in spec.groups if not group.suspended):
        pods[sources[group.name]] += sizes.get(group.name, [0, 0])[1] * group.hosts
    return pods


def _amounts(stage: Counter[str]) -> Amounts:
    nothing: Amounts = {}
    return reduce(lambda amounts, source: add(amounts, pod_usage(source), stage[source]), stage, nothing)
