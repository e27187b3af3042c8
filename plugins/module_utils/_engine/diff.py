"""Changed fields and actions in words, for `--diff` and for Events."""

from __future__ import annotations

import difflib
import json
from collections.abc import Sequence
from typing import Any

from .._common.objects import Json
from .._common.redact import redacted
from .._common.words import plural, start_of
from .._store.record import AnyRecord, Record
from .changes import changes
from .objects.fields import FIELDS
from .objects.plan import ObjectChange
from .proposal import Proposal

_MOST_FIELDS, _MOST_LINES, _WIDTH = 40, 40, 120
_SIGNS = {"create": "+", "submit": "+", "stop": "-", "delete": "-", "drain": "-"}


def describe_edit(edit: Proposal[AnyRecord], namespace: str, actions: Sequence[Json]) -> str:
    live, target = edit.live, edit.target
    title = f"{target.KIND} {target.name} in namespace {namespace}"
    if live and live.generation != target.generation:
        title += f": generation {live.generation} -> {target.generation}"
    lines = [*(field_lines(_shown(live), _shown(target)) if live else ()), *map(diff_line, actions)]
    for change in edit.others:
        if change.live:
            lines += [f"{change.ref.kind} {change.ref.name}", *field_lines(*before_and_after(change))]
    return "\n".join([title, *lines, ""]) if lines else ""


def describe_documents(planned: Sequence[ObjectChange]) -> str:
    lines = []
    for change in planned:
        fields = field_lines(*before_and_after(change)) if change.verb == "update" else []
        lines += [f"{_SIGNS.get(change.verb, '~')} {change.verb} {change.ref.kind} {change.ref.name}", *fields]
    return "".join(f"{line}\n" for line in lines)


def before_and_after(change: ObjectChange) -> tuple[Json, Json]:
    """Of an object that exists."""
    return _content(change.live or {}), _content(_patched(change.live, change.body))


def _shown(record: Record) -> Json:
    return {**record.readable(), "settings": record.state.settings}


def _content(document: Json) -> Json:
    metadata = document["metadata"]
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key != FIELDS}
    return {**document, "metadata": {"labels": metadata.get("labels") or None, "annotations": annotations or None}}


def _patched(live: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    live = live if isinstance(live, dict) else {}
    merged = {**live, **{key: _patched(live.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if value is not None}


def field_lines(before: Json, after: Json) -> list[str]:
    """Found on the real values and shown from the redacted ones, so a changed secret is named and not shown."""
    shown = {change.path: change for change in changes(redacted(before), redacted(after))}
    lines = [
        f"~ {path}:{_difference(shown[path].before, shown[path].after) if path in shown else ' (hidden)'}"
        for path, _, _ in changes(before, after)
    ]
    more = len(lines) - _MOST_FIELDS
    return lines[:_MOST_FIELDS] + ([f"~ and {plural(more, 'more field')}"] if more > 0 else [])


def _difference(before: Any, after: Any) -> str:
    """Of long values, the part that differs."""
    if isinstance(before, str) and isinstance(after, str) and "\n" in before.strip() + after.strip():
        found = list(difflib.unified_diff(before.split("\n"), after.split("\n"), n=1, lineterm=""))[2:]
        more = [f"and {plural(len(found) - _MOST_LINES, 'more line')}"] if len(found) > _MOST_LINES else []
        return "".join(f"\n    {start_of(line, 200)}" for line in [*found[:_MOST_LINES], *more])
    texts = ["(unset)" if v is None else json.dumps(v, sort_keys=True, ensure_ascii=False) for v in (before, after)]
    alike = next((at for at, (one, other) in enumerate(zip(*texts)) if one != other), min(map(len, texts)))
    if alike > _WIDTH // 2 and max(map(len, texts)) > _WIDTH:
        texts = [f"...{text[alike - _WIDTH // 4 :]}" for text in texts]
    return " " + " -> ".join(text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..." for text in texts)


def diff_line(action: Json) -> str:
    return f"{_SIGNS.get(action['verb'], '~')} {describe_action(action)}"


def describe_action(action: Json) -> str:
    names, more = action["names"], action["count"] - len(action["names"])
    where = "head" if action["group"] == "headgroup" else f"group {action['group']}"
    what = f"{plural(action['count'], action['kind'])} ({where})" if action["group"] else action["kind"]
    named = f" {', '.join(names)}{f' and {more} more' if more else ''}" if names else ""
    return f"{action['verb']} {what}{named}: {action['reason']}"
