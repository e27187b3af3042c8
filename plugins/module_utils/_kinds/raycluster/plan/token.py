"""A rotated token is written by the pass that deletes the head, and by no other."""

from __future__ import annotations

from ...._engine.objects.plan import ObjectChange
from ...._manifest.raycluster.model import ClusterSpec
from ...._render.auth import ROTATIONS, TOKEN_KEY
from ..observe.snapshot import Snapshot
from .model import Plan

#: Stands for a token in a plan, which is pure. It is drawn when the Secret is written.
NEW_TOKEN = {TOKEN_KEY: ""}


def with_token_rotation(
    spec: ClusterSpec, snapshot: Snapshot, plan: Plan, changes: list[ObjectChange]
) -> list[ObjectChange]:
    head, kept = snapshot.pods.head, []
    for change in changes:
        is_update = (change.verb, change.ref.kind) == ("update", "Secret")
        if not (is_update and (change.body.get("metadata", {}).get("annotations") or {}).get(ROTATIONS)):
            kept.append(change)
        elif head and head.token_rotations == str(spec.settings.token_rotations):
            # The head already runs with what the Secret holds.
            kept.append(change)
        elif not head or any(pod.uid == head.uid for pod, _ in plan.delete):
            kept.append(change._replace(body={**change.body, "data": NEW_TOKEN}))
    return kept
