"""Which groups lose how many Pods by a change, and which work it may end, for its plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ...._engine.plan import Item
from ...._engine.plan_items import title_of
from ...._store.raycluster import ClusterRecord
from ..observe.snapshot import Snapshot
from ..plan import model
from ..plan.model import Plan

#: The others are healing, or follow the head's restart.
_ASKED = (
    model.NAMED,
    model.SURPLUS,
    model.OUTDATED,
    model.EVACUATED,
    model.GROUP_REMOVED,
    model.SUSPENDED,
    model.REQUEUED,
)


def losses_of(live: ClusterRecord, snapshot: Snapshot, plan: Plan, *, is_an_edit: bool) -> Iterator[Item]:
    title = title_of(live)
    # One whose drain has begun is lost already.
    lost = Counter(
        pod.group for pod, reason in plan.delete if reason in _ASKED and not (pod.drain and pod.drain.accepted)
    )
    healed = Counter(pod.group for pod, reason in plan.delete if reason not in _ASKED)
    present = Counter(pod.group for pod in snapshot.pods if not pod.terminating)
    groups = {group.name: group for group in (live.spec.head, *live.spec.groups)}
    for name in sorted({*lost, *groups}):
        group = groups.get(name)
        wanted = 0 if not group or live.spec.suspended else group.desired_replicas * group.hosts
        # A Pod that is missing now may be back by the real run, and have to go then.
        margin = max(wanted - present[name], 0) + healed[name] if is_an_edit or lost[name] else 0
        if group and not group.is_head and live.spec.autoscaling and (is_an_edit or lost[name]):
            # However many the autoscaler has added by then.
            yield Item(title, f"may lose Pods of group {name}", live.uid)
        elif lost[name] or margin:
            what = "loses its head" if group and group.is_head else f"loses Pods of group {name}"
            yield Item(title, what, live.uid, times=lost[name], margin=margin)


def ended_work(record: ClusterRecord, work: Sequence[str]) -> Iterator[Item]:
    """A job stands for its tasks and actors, which come and go."""
    for one in [one for one in work if one.startswith("job ")] or work:
        yield Item(title_of(record), f"may have its {one} ended", ends_work=True)
