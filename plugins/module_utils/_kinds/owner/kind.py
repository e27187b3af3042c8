"""What the kinds that own clusters have in common."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._common.objects import Json
from ..._engine.context import Context, Duty, Wait
from ..._engine.kind import Kind
from ..._engine.objects.plan import ObjectChange
from ..._engine.plan import Item
from ..._engine.plan_items import title_of
from ..._engine.step import Step
from ..._store.raycluster import ClusterRecord
from ..._store.record import AnyRecord
from ..._store.withheld import require_whole


@dataclass(frozen=True)
class Terms:
    """A task's come from its options, and the keeper's from what the task has stored."""

    #: Whether to stay until a job has ended, or a retired cluster has gone.
    wait: bool = True
    #: For a cluster to start or to go, and for Serve.
    timeout: float = 600
    #: What holds a new cluster's record: auto, configmap or custom_resource.
    record: str = "auto"
    #: How often a running job is looked at, and how long Ray may give no answer before that is reported.
    poll_seconds: float = 0.5
    silence_seconds: float = 300


class OwnerKind(Kind[AnyRecord]):
    #: Where its cluster's spec stands in the manifest.
    CLUSTER_PATH = "spec"

    def __init__(self, context: Context, record: AnyRecord, terms: Terms) -> None:
        super().__init__(context, record)
        self.terms, self.timeout = terms, terms.timeout
        #: Whether the keeper was last asked to look after it, and whether it has the rights. None until then.
        self.needs_keeper: bool | None = None
        self.is_assigned: bool | None = None

    def plan(self) -> Iterator[Step]:
        if not self.record.deleting:
            require_whole(self.record)
        return self.plan_whole()

    def plan_whole(self) -> Iterator[Step]:
        raise NotImplementedError

    def plan_items(self) -> Iterator[Item]:
        """Its cluster can be scaled past it. Fewer workers are left out, since a release in steps has those."""
        name, fields = self.cluster_in_use(), self.record.cluster_fields()
        cluster = self.own_cluster(name) if name and self.record.uid and not self.record.deleting else None
        if cluster and not cluster.spec.autoscaling:
            wanted = {group["groupName"]: group.get("replicas") or 0 for group in fields.get("workerGroupSpecs", ())}
            for group in cluster.spec.groups:
                if (more := group.replicas - wanted.get(group.name, 0)) > 0:
                    yield Item(
                        title_of(self.record), f"has more workers in group {group.name} than its manifest", times=more
                    )

    def cluster_in_use(self) -> str:
        """The name of the one that does its work now, if there is one."""
        return ""

    def conclude(self, wait: Wait | None) -> Wait | None:
        title = f"{self.record.KIND} {self.record.name}"
        if wait and wait.queued and not self.terms.wait:
            who = "The keeper" if self.is_assigned else "Only the next run of this task"
            self.context.notes.append(f"{title} is queued. {wait.queued.rstrip('.')}. {who} starts it once admitted.")
            return None
        if wait and wait.queued:
            self.context.queue_clock.check(title, wait.queued)
        return wait

    def own_cluster(self, name: str) -> ClusterRecord | None:
        cluster = self.context.records.get(ClusterRecord, name)
        return cluster if cluster and self.record.owns(cluster.metadata) else None

    def keeper_options(self) -> Json:
        """For one of its clusters."""
        with_owner = {} if self.is_assigned is None else {"with_owner": self.is_assigned or None}
        return {**self.record.state.keeper, **with_owner}

    def plan_assignment(self, *, is_needed: bool) -> Sequence[ObjectChange] | None:
        duty = Duty(self.terms.record, self.terms.timeout) if is_needed else None
        return self.context.plan_assignment(self.client, self.record, duty)
