"""Changed fields and actions in words, for `--diff` and for Events."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from .._common.objects import Json
from .._common.redact import redacted
from .._common.words import plural
from .._store.record import Record
from .changes import changes

_MOST_FIELDS = 40
_SIGNS = {"create": "+", "submit": "+", "stop": "-", "delete": "-", "drain": "-"}


def describe_edit(live: Record | None, target: Record, namespace: str, actions: Sequence[Json]) -> str:
    title = f"{target.KIND} {target.name} in namespace {namespace}"
    if live and live.generation != target.generation:
        title += f": generation {live.generation} -> {target.generation}"
    lines = [*(_field_lines(_shown(live), _shown(target)) if live else ()), *map(diff_line, actions)]
    return "\n".join([title, *lines, ""]) if lines else ""


def _shown(record: Record) -> Json:
    return {**record.readable(), "settings": record.state.settings}


def _field_lines(before: Json, after: Json) -> list[str]:
    """Found on the real values and shown from the redacted ones, so a changed secret is named and not shown."""
    shown = {change.path: change for change in changes(redacted(before), redacted(after))}
    lines = [
        f"~ {path}: {_value(shown[path].before)} -> {_value(shown[path].after)}"
        if path in shown
        else f"~ {path}: (hidden)"
        for path, _, _ in changes(before, after)
    ]
    more = len(lines) - _MOST_FIELDS
    return lines[:_MOST_FIELDS] + ([f"~ and {plural(more, 'more field')}"] if more > 0 else [])


def _value(value: Any) -> str:
    text = "(unset)" if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return text if len(text) <= 120 else f"{text[:117]}..."


def diff_line(action: Json) -> str:
    return f"{_SIGNS.get(action['verb'], '~')} {describe_action(action)}"


def describe_action(action: Json) -> str:
    names, more = action["names"], action["count"] - len(action["names"])
    where = "head" if action["group"] == "headgroup" else f"group {action['group']}"
    what = f"{plural(action['count'], action['kind'])} ({where})" if action["group"] else action["kind"]
    named = f" {', '.join(names)}{f' and {more} more' if more else ''}" if names else ""
    return f"{action['verb']} {what}{named}: {action['reason']}"
