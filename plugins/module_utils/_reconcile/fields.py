"""Compares an object with the live one in the fields that we set, and in those only."""

from __future__ import annotations

import json
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.quantity import parse_quantity

#: The keys that we set last time, without their values, so that a field dropped from the manifest is removed.
FIELDS = "rayops.k8s/fields"
_QUANTITY_MAPS = frozenset({"requests", "limits", "hard", "minResources"})


def with_fields(desired: Json) -> Json:
    noted = json.dumps(_shape(_settable(desired)), separators=(",", ":"), sort_keys=True)
    annotations = {**desired["metadata"].get("annotations", {}), FIELDS: noted}
    return {**desired, "metadata": {**desired["metadata"], "annotations": annotations}}


def merge_patch(desired: Json, live: Json, also: Json | None = None) -> Json:
    """The JSON merge patch that makes `live` agree with `desired`; empty if it does.

    `also` holds keys to treat as ours although we never set them, so that they are removed.
    """
    try:
        previous = json.loads(live["metadata"].get("annotations", {}).get(FIELDS, "{}"))
    except ValueError:
        previous = {}
    patch = _patch(_settable(desired), live, _union(previous, also or {}), "")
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
        elif not _agrees(value, live.get(key), previous.get(key), parent):
            patch[key] = value
    return patch


def _agrees(desired: Any, live: Any, previous: Any, parent: str) -> bool:
    if live is None:
        # The server drops zero values.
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
