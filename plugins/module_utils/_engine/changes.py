"""Which fields differ between two specs, as paths that a person can find in the manifest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple


class Change(NamedTuple):
    path: str
    before: Any
    after: Any


def changes(before: Any, after: Any, path: str = "") -> Iterator[Change]:
    if before == after:
        return
    if isinstance(before or {}, dict) and isinstance(after or {}, dict) and before and after:
        for key in dict.fromkeys([*before, *after]):
            yield from changes(before.get(key), after.get(key), f"{path}.{key}" if path else key)
    elif isinstance(before, list) and isinstance(after, list) and _keyed(before) != _keyed(after):
        old, new = _keyed(before), _keyed(after)
        for key in dict.fromkeys([*old, *new]):
            yield from changes(old.get(key), new.get(key), f"{path}[{key}]")
    else:
        yield Change(path, before, after)


def _keyed(items: list[Any]) -> dict[Any, Any]:
    names = [item.get("groupName") or item.get("name") if isinstance(item, dict) else None for item in items]
    usable = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return dict(zip(names if usable else range(len(items)), items))
