"""Compares an object with the live one in the fields that we set, and in those only."""

from __future__ import annotations

import json
from typing import Any

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._common.quantity import parse_quantity

#: The keys that we set last time, without their values, so that a field dropped from the manifest is removed.
FIELDS = "rayops.k8s/fields"
_QUANTITY_MAPS = frozenset({"requests", "limits", "hard", "minResources"})


def with_fields(desired: Json) -> Json:
    noted = json.dumps(_shape(_settable(desired)), separators=(",", ":"), sort_keys=True)
    annotations = {**desired["metadata"].get("annotations", {}), FIELDS: noted}
    return {**desired, "metadata": {**desired["metadata"], "annotations": annotations}}


def merge_patch(desired: Json, live: Json, also: Json | None = None, *, is_checked: bool = False) -> Json:
    """The JSON merge patch that makes `live` agree with `desired`; empty if it does.

    `also` holds keys to treat as ours although we never set them, so that they are removed. `is_checked` says that the
    caller asks the server whether the patch changes anything, so that no doubt need be spared.
    """
    try:
        previous = json.loads(live["metadata"].get("annotations", {}).get(FIELDS, "{}"))
    except ValueError:
        previous = {}
    previous = _union(previous, also or {})
    patch = _patch(_settable(desired), live, _without_zeros(previous, desired) if is_checked else previous, "")
    if patch:
        metadata = patch.setdefault("metadata", {})
        noted = with_fields(desired)["metadata"]["annotations"][FIELDS]
        metadata["annotations"] = {**metadata.get("annotations", {}), FIELDS: noted}
        metadata.update(uid=live["metadata"]["uid"], resourceVersion=live["metadata"]["resourceVersion"])
    return patch


def _union(one: Any, other: Any) -> Any:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return other or one
    return {key: _union(one.get(key), other.get(key)) for key in {*one, *other}}


def _without_zeros(previous: Any, desired: Any) -> Any:
    """As if no false, 0 or empty text had been sent before."""
    if isinstance(previous, list) and isinstance(desired, list) and len(previous) == len(desired):
        return list(map(_without_zeros, previous, desired))
    if not (isinstance(previous, dict) and isinstance(desired, dict)):
        return previous
    return {
        key: _without_zeros(item, desired.get(key)) for key, item in previous.items() if desired.get(key) not in (0, "")
    }


def _settable(obj: Json) -> Json:
    body = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "status")}
    return {**body, "metadata": {key: obj["metadata"].get(key) or {} for key in ("labels", "annotations")}}


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shape(item) for key, item in value.items()}
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return [_shape(item) for item in value]
    return 0


def _patch(desired: Json, live: Json, previous: Any, parent: str) -> Json:
    previous = previous if isinstance(previous, dict) else {}
    patch: Json = {}
    for key in previous.keys() - desired.keys():
        if key in live:
            patch[key] = None
    for key, value in desired.items():
        if isinstance(value, dict) and isinstance(live.get(key), dict):
            inner = _patch(value, live[key], previous.get(key), key)
            if inner:
                patch[key] = inner
        elif key not in live:
            # The server drops some zero values and keeps others, so one counts as dropped only once it has been sent.
            if value or (value is not None and key not in previous and parent != "metadata"):
                patch[key] = value
        elif not _agrees(value, live.get(key), previous.get(key), parent):
            patch[key] = value
    return patch


def _agrees(desired: Any, live: Any, previous: Any, parent: str) -> bool:
    if live is None:
        return not desired
    if isinstance(desired, dict):
        return isinstance(live, dict) and not _patch(desired, live, previous, parent)
    if isinstance(desired, list):
        if not isinstance(live, list) or len(live) != len(desired):
            return False
        shapes = previous if isinstance(previous, list) and len(previous) == len(desired) else [None] * len(desired)
        return all(_agrees(*items, parent) for items in zip(desired, live, shapes))
    if desired != live and parent in _QUANTITY_MAPS:
        try:
            return parse_quantity(desired) == parse_quantity(live)
        except (ValueError, RayOpsError):
            return False
    return bool(desired == live)
