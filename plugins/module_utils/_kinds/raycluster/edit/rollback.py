"""What a rollback needs to know of a cluster."""

from __future__ import annotations

from ...._store.history import Revision
from ...._store.raycluster import ClusterRecord


def is_rolling(cluster: ClusterRecord) -> bool:
    return bool(cluster.status["outdatedPods"] or not cluster.status.get("state"))


def with_live_idle_rules(revision: Revision, live: ClusterRecord) -> Revision:
    """They are stored beside the spec, so a manifest without them would end them."""
    rules = {"idleTerminationOptions": live.state.idle_termination} if live.state.idle_termination else {}
    return revision._replace(document={**revision.document, "spec": {**revision.document["spec"], **rules}})
