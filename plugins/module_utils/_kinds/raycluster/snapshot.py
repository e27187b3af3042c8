"""One observation of a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._common.objects import Json, Ref
from ..._ray.pods import Pod, PodIndex
from ..._store.raycluster import Record

#: A Pod still terminating this long after its grace period is on a lost node, and is not waited for.
STUCK_AFTER = 30


@dataclass(frozen=True)
class Snapshot:
    record: Record
    #: The Pods that the record owns.
    pods: PodIndex
    #: Live objects that have the name of a generated one, whoever owns them.
    objects: Mapping[Ref, Json] = field(default_factory=dict)
    #: Pods that carry the cluster's labels and belong to something else.
    strangers: tuple[Pod, ...] = ()
    now: float = 0.0

    def departing(self) -> list[Pod]:
        """Terminating Pods that are about to free their quota. One that is long overdue counts for none."""
        return [pod for pod in self.pods if pod.deletion_due is not None and self.now < pod.deletion_due + STUCK_AFTER]
