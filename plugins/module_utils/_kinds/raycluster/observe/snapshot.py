"""One observation of a cluster."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ...._common.objects import Json, Ref
from ...._ray.pods import Pod, PodIndex
from ...._store.kuberay import operator_takes
from ...._store.raycluster import ClusterRecord

#: A Pod still terminating this long after its grace period is on a lost node, and is not waited for.
STUCK_AFTER = 30


@dataclass(frozen=True)
class Snapshot:
    record: ClusterRecord
    #: The Pods that the record owns, and the orphans that it takes back.
    pods: PodIndex
    #: Live objects that have the name of a generated one, whoever owns them.
    objects: Mapping[Ref, Json] = field(default_factory=dict)
    #: Pods that carry the cluster's labels and belong to something else.
    strangers: tuple[Pod, ...] = ()
    #: On the API server's clock.
    now: float = 0.0

    @classmethod
    def of(cls, record: ClusterRecord, pods: Iterable[Pod], objects: Mapping[Ref, Json], now: float) -> Snapshot:
        own: list[Pod] = []
        strangers: list[Pod] = []
        for pod in pods:
            is_own = pod.is_orphan or (record.uid and pod.owner_uid == record.uid)
            (own if is_own or operator_takes(pod.owner_uid, record.kuberay_uid) else strangers).append(pod)
        return cls(record, PodIndex.of(own), objects, tuple(strangers), now)

    def departing(self) -> list[Pod]:
        """Terminating Pods that are about to free their quota. One that is long overdue counts for none."""
        return [pod for pod in self.pods if pod.deletion_due is not None and self.now < pod.deletion_due + STUCK_AFTER]
