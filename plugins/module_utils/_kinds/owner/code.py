"""Stores the code of a job or a cron job, and moves what an earlier release has left in a ConfigMap."""

from __future__ import annotations

from typing import Any

from ..._common.errors import RayOpsError
from ..._common.objects import Ref
from ..._engine.objects.live import read_objects
from ..._store.assignment import assignment_ref
from ..._store.code import WithCode, code_ref, code_refs, render_code, stored_code
from .reconcile import OwnerReconciler
from .steps import SyncObjects


def keep_code(owner: OwnerReconciler[Any], package: bytes | None) -> None:
    """For a task, once it has assigned the record. `package` is the code, if the task has it at hand."""
    record: WithCode = owner.record
    is_stored = bool(record.state.package)
    if not record.state.code_in_secret:
        if _has_earlier_role(owner):
            if is_stored:
                _leave_in_config_map(owner, package)
            return
        package = package or (stored_code(owner.client, record) if is_stored else None)
        record = record.with_state(code_in_secret=True)
    if package:
        owner.take(SyncObjects([render_code(record, package)]))
    # The keeper reads where the record says, so at every moment it finds the code.
    owner.store(record)
    secret, config_map = code_refs(record)
    owner.take(SyncObjects((), [config_map] if is_stored else [secret, config_map]))


def _has_earlier_role(owner: OwnerReconciler[Any]) -> bool:
    """Whether the keeper has a Role for the record that this run cannot have brought up to date."""
    assignment = assignment_ref(owner.record.KIND, owner.record.name)
    forbidden: set[Ref] = set()
    role = Ref("rbac.authorization.k8s.io/v1", "Role", assignment.name)
    return assignment in read_objects(owner.client, [assignment, role], forbidden=forbidden) and bool(forbidden)


def _leave_in_config_map(owner: OwnerReconciler[Any], package: bytes | None) -> None:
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
