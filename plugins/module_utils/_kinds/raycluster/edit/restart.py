"""Edits that replace Pods without a change of the manifest: a restart, a new token, and an evacuation."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._manifest.raycluster.model import HEAD_GROUP
from ...._ray.pods import PodIndex
from ...._render.auth import render_token_secret
from ...._render.revision import revision
from ...._store.history import outcome_of
from ...._store.raycluster import ClusterRecord
from .changes import Edit, Editor, require


@dataclasses.dataclass
class Restart:
    """Adds a restart and a new token to an edit. Each happens once, however often the edit is tried."""

    edit: Editor
    restarts: bool
    with_head: bool
    rotates_token: bool
    _stamps: Json | None = None

    def apply(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        edit = self.edit(live, pods)
        if not (self.restarts or self.rotates_token):
            return edit
        if not live and edit.record.state.takeover:
            raise RayOpsError(
                f"RayCluster {edit.record.name} cannot be restarted or get a new token in the run that takes it "
                "over. Take it over first, then run again."
            )
        if not live:
            return edit
        if self._stamps is None:
            stamped = _restarted(edit, pods, with_head=self.with_head) if self.restarts else edit
            settings = (_with_new_token(stamped, pods) if self.rotates_token else stamped).record.state.settings
            self._stamps = {key: settings[key] for key in ("restarts", "token_rotations") if key in settings}
        return edit._replace(record=edit.record.with_state(settings={**edit.record.state.settings, **self._stamps}))


def _restarted(edit: Edit, pods: PodIndex, *, with_head: bool) -> Edit:
    """Of the edit's group, or of all. A restart that is under way is finished, and not begun again."""
    record, spec = edit.record, edit.record.spec
    _refuse_if_nothing_rolls(record, "restarted")
    names = [edit.group] if edit.group else [*(group.name for group in spec.groups), *([HEAD_GROUP] * with_head)]
    restarts = spec.settings.restarts or {}
    latest = max((number for number, _ in restarts.values()), default=0)
    last = {name: earlier for name, (number, earlier) in restarts.items() if number == latest}
    before = record.with_settings(restarts={name: [earlier, 0] for name, earlier in last.items()})
    is_under_way = _has_pods_of(before, pods, list(last))
    begun = {
        name: [latest + (not is_under_way), restarts.get(name, [0])[0]]
        for name in names
        if not (is_under_way and name in last)
    }
    return edit._replace(record=record.with_settings(restarts={**restarts, **begun}))


def _with_new_token(edit: Edit, pods: PodIndex) -> Edit:
    record, count = edit.record, edit.record.spec.settings.token_rotations
    if not render_token_secret(record.spec):
        raise RayOpsError(
            f"The token of RayCluster {record.name} is not one that was generated for it. Change it in your own "
            "Secret, then run with state: restarted and allow_head_restart."
        )
    if not record.spec.suspended:
        _refuse_if_nothing_rolls(record, "given a new token")
    is_under_way = count and _has_pods_of(record.with_settings(token_rotations=count - 1), pods, [HEAD_GROUP])
    return edit if is_under_way else edit._replace(record=record.with_settings(token_rotations=count + 1))


@dataclasses.dataclass(frozen=True)
class Evacuation:
    nodes: Sequence[str]
    #: Of the nodes that were evacuated before. With neither these nor `nodes`, all are freed.
    freed: Sequence[str]
    moves_head: bool

    def avoided(self, record: ClusterRecord) -> list[str]:
        earlier = record.spec.settings.avoided_nodes if self.nodes or self.freed else ()
        return sorted({*earlier, *self.nodes} - set(self.freed))

    def apply(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        record, head = require(live), pods.head
        if self.moves_head and outcome_of(record) == "failed":
            raise RayOpsError(
                f"The last change of RayCluster {record.name} has failed, and moving its head would make every Pod "
                "from that spec. Nothing was changed. Roll back or deploy first, or leave allow_head_restart out."
            )
        record = record.with_settings(avoided_nodes=self.avoided(record))
        return Edit(
            record.with_state(head_restart=head.uid) if self.moves_head and head and head.node in self.nodes else record
        )


def _has_pods_of(earlier: ClusterRecord, pods: PodIndex, names: Sequence[str]) -> bool:
    spec = earlier.spec
    old = {(group.name, revision(spec, group)) for group in (spec.head, *spec.groups) if group.name in names}
    return any((pod.group, pod.revision) in old and not pod.terminating for pod in pods)


def _refuse_if_nothing_rolls(record: ClusterRecord, what: str) -> None:
    if record.spec.suspended:
        raise RayOpsError(
            f"RayCluster {record.name} is suspended, so it cannot be {what}. Resume it: its Pods are then new."
        )
    if record.spec.upgrade_strategy == "None":
        raise RayOpsError(
            f"RayCluster {record.name} cannot be {what}, because spec.upgradeStrategy.type is None, which forbids "
            "replacing its Pods. Remove that field."
        )
