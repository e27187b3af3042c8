"""Stores the code of a job or a cron job, and moves what an earlier release has left in a ConfigMap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..._common.errors import RayOpsError
from ..._common.objects import Ref
from ..._engine.context import Wait
from ..._engine.kind import Kind
from ..._engine.objects.live import read_objects
from ..._engine.step import Preview, Step, Store, SyncObjects
from ..._store.assignment import assignment_ref
from ..._store.code import WithCode, code_ref, code_refs, render_code, stored_code


@dataclass(frozen=True)
class KeepCode(Step):
    """For a task, once it has assigned the record. It ends the pass if it has changed the record."""

    #: The code, if it is to be stored anew.
    package: bytes | None = None

    def describe(self, kind: Kind[Any], preview: Preview) -> None:
        for step in self._steps(kind):
            step.describe(kind, preview)

    def apply(self, kind: Kind[Any]) -> Wait | None:
        before = kind.record
        for step in self._steps(kind):
            step.apply(kind)
        return Wait() if kind.record is not before else None

    def _steps(self, kind: Kind[Any]) -> Iterator[Step]:
        record: WithCode = kind.record
        package, is_stored = self.package, bool(record.state.package)
        if stays_in_config_map(kind):
            if is_stored:
                _leave_in_config_map(kind, package)
            return
        if not record.state.code_in_secret:
            package = package or (stored_code(kind.client, record) if is_stored else None)
            record = record.with_state(code_in_secret=True)
        if package:
            yield SyncObjects([render_code(record, package)])
        # The keeper reads where the record says, so at every moment it finds the code.
        yield Store(record)
        secret, config_map = code_refs(record)
        yield SyncObjects((), [config_map] if is_stored else [secret, config_map])


def stays_in_config_map(owner: Kind[Any]) -> bool:
    """Whether the keeper has a Role for the record that this run cannot have brought up to date."""
    if owner.record.state.code_in_secret:
        return False
    assignment = assignment_ref(owner.record.KIND, owner.record.name)
    forbidden: set[Ref] = set()
    role = Ref("rbac.authorization.k8s.io/v1", "Role", assignment.name)
    return assignment in read_objects(owner.client, [assignment, role], forbidden=forbidden) and bool(forbidden)


def _leave_in_config_map(owner: Kind[Any], package: bytes | None) -> None:
    record = owner.record
    remedy = "Run this task once with the namespace's admin role"
    if package and stored_code(owner.client, record) is None:
        raise RayOpsError(
            f"The new code of {record.KIND} {record.name} belongs in a Secret, which the keeper's Role from an earlier "
            f"release does not let it read. Nothing was changed. {remedy}."
        )
    owner.context.warnings.append(
        f"The code of {record.KIND} {record.name} is still in ConfigMap {code_ref(record).name}, which the view role "
        f"can read. {remedy} to move it to a Secret."
    )
