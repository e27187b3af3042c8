"""How an edit gives a cluster a lifetime, and how the keeper ends it."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...._common.clock import parse_time, timestamp
from ...._common.errors import RayOpsError
from ...._store.raycluster import ClusterRecord
from ..kind import ClusterKind
from .idle import Needed, refusal_of_a_teardown

_LONGEST_WARNING_SECONDS = 3600
#: Ten years, which keeps the end a date that can be written.
_LONGEST_LIFETIME = 315_360_000


def with_lifetime(record: ClusterRecord, seconds: int | None, now: float) -> ClusterRecord:
    """It counts from the run that sets or changes it. None keeps what is stored."""
    if seconds and seconds > _LONGEST_LIFETIME:
        raise RayOpsError(f"lifetime is {seconds}. Give at most {_LONGEST_LIFETIME} seconds, or 0 for none.")
    if seconds and record.metadata.get("ownerReferences"):
        raise RayOpsError(f"RayCluster {record.name} ends with its owner. Leave lifetime out.")
    if seconds not in (None, record.state.lifetime.get("seconds", 0)):
        record = record.with_state(lifetime={"seconds": seconds, "ends": timestamp(now + seconds)} if seconds else {})
    if record.state.lifetime and not record.has_keeper:
        raise RayOpsError("Only the keeper ends a cluster, and keeper is false. Turn it on, or set lifetime to 0.")
    return record


def watch_lifetime(kind: ClusterKind, store_jobs: Needed, warn: Callable[[str, str], None]) -> float:
    """Returns the seconds until the next look."""
    record, now = kind.record, kind.client.now()
    lifetime = record.state.lifetime
    if not lifetime:
        return math.inf
    notice, ends = min(lifetime["seconds"] / 10, _LONGEST_WARNING_SECONDS), parse_time(lifetime["ends"])
    due = ends if "warned" in lifetime else ends - notice
    if now < due:
        return due - now
    if "warned" not in lifetime:
        # A keeper that has been away still gives the whole notice.
        end = timestamp(max(ends, now + notice))
        kind.lock()
        warn(
            "LifetimeEnding", f"RayCluster {record.name} is deleted at {end}. To keep it, deploy with another lifetime."
        )
        kind.store(record.with_state(lifetime={**lifetime, "ends": end, "warned": timestamp(now)}))
        return notice
    if refusal := refusal_of_a_teardown(kind.client, record):
        kind.context.warnings.append(f"The keeper may not end RayCluster {record.name}. Tear it down. {refusal}")
        return math.inf
    # Their outcomes and logs are kept. Unlike for an idle cluster, nothing that they still need holds it up.
    store_jobs(record, ())
    kind.store(record.with_state(deleting=True))
    kind.context.log.add("delete", record.KIND, f"its lifetime of {lifetime['seconds']} s has ended", record.name)
    return 0.0
