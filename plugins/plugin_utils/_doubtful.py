"""The variables that a step does not use, and that may have been meant to narrow or redirect it."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Mapping, Set
from typing import Any

#: The variables that say what a step acts on, and that it runs without.
TARGETS = ("namespace", "context", "kubeconfig", "group", "workers_to_delete")
#: Of the steps that only look, and of a rollback.
_HARMLESS = ("dest", "usage", "wait_for", "revision")
_ROLES = ("raycluster", "rayjob", "rayservice")


def doubtful_variables(
    role: str, unused: Set[str], unset: Collection[str], variables: Mapping[str, Any], *, has_manifest: bool
) -> set[str]:
    """`unused` have the role's prefix and are not its deploy's. `unset` are the TARGETS that are not given."""
    doubtful = {name for name in unused if name.removeprefix(f"{role}_") not in _HARMLESS}
    strangers = [name for name in variables if not name.startswith(("_", *(f"{one}_" for one in _ROLES)))]
    for target in (f"{role}_{target}" for target in unset):
        # A slip in the prefix, such as ray_cluster_namespace.
        doubtful.update(difflib.get_close_matches(target, strangers, cutoff=0.9))
    if "namespace" in unset and not has_manifest:
        doubtful.update(["namespace", *(f"{other}_namespace" for other in _ROLES)])
    return {name for name in doubtful if not _is_a_tasks_result(variables.get(name))}


def misspelt_variables(known: Set[str], variables: Mapping[str, Any]) -> list[str]:
    """A sentence for each variable that is nearly one of those `known`, while that one is not set."""
    unknown = [name for name in variables if name not in known and not name.startswith("_")]
    return [
        f"{slip} has no effect. Write {meant}, or rename it."
        for meant in sorted(known - variables.keys())
        for slip in difflib.get_close_matches(meant, unknown, cutoff=0.92)
        if not _is_a_tasks_result(variables[slip])
    ]


def _is_a_tasks_result(value: Any) -> bool:
    return isinstance(value, Mapping) and "changed" in value
