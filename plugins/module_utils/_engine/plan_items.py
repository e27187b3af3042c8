"""What a proposal adds to a run's plan. Healing, the autoscaler's counts, times and random names are no part of it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from .._common.objects import Json
from .._common.redact import redacted
from .._store.history import current_revision
from .._store.record import AnyRecord, Record
from .changes import changes
from .diff import before_and_after, field_lines
from .objects.plan import ObjectChange
from .operation import FAILED, phase_of
from .plan import Item
from .proposal import Proposal

#: The fields of a state that options set.
_OPTIONS = ("restarts", "recovery", "options", "artifacts", "release", "smoke_test")
_DONE = {"create": "is created", "update": "is changed", "delete": "is removed"}
_PACKAGE = re.compile(r"gcs://[\w.-]+\.zip")


def title_of(record: Record) -> str:
    return f"{record.KIND} {record.name}"


def removal_of(record: Record) -> Item:
    return Item(title_of(record), "is removed", record.uid)


def items_of(proposal: Proposal[AnyRecord], actions: Sequence[Json] = ()) -> Iterator[Item]:
    """`actions` are those that its preview has."""
    live, target, title = proposal.live, proposal.target, title_of(proposal.target)
    yield from items_of_documents(proposal.others)
    if stops := sum(one["count"] for one in actions if one["verb"] == "stop" and one["reason"] != "deadline"):
        yield Item(title, "has its running job stopped", target.uid, times=stops, ends_work=True)
    if not live:
        yield Item(title, "is created")
    elif target.deleting:
        yield removal_of(target)
    else:
        yield from _edit(title, [live.uid, current_revision(live).number], _content(live, live), _content(target, live))


def items_of_documents(others: Iterable[ObjectChange]) -> Iterator[Item]:
    for change in others:
        title = f"{change.ref.kind} {change.ref.name}"
        if change.verb == "create":
            yield Item(title, "is created")
        elif change.verb != "delete" and change.live:
            yield from _edit(title, change.live["metadata"]["uid"], *before_and_after(change))


def items_of_actions(actions: Iterable[Json]) -> Iterator[Item]:
    """For a module that writes only plain objects, which have fixed names."""
    for action in (action for action in actions if action["verb"] in _DONE and action["kind"] != "Pod"):
        yield from (Item(f"{action['kind']} {name}", _DONE[action["verb"]]) for name in action["names"])


def _edit(title: str, base: object, before: Json, after: Json) -> Iterator[Item]:
    paths = [change.path for change in changes(before, after)]
    if paths:
        values = json.loads(_PACKAGE.sub("", json.dumps([*changes(_public(before), _public(after))], default=str)))
        lines = field_lines(
            {**before, "code": "as stored"}, {**after, "code": "changed" if "code" in paths else "as stored"}
        )
        yield Item(title, "is changed", [base, paths, values], lines)


def _public(content: Json) -> Json:
    """Without its secrets, and the digests of what may be one. Of those, only that they change counts."""
    settings = {key: value for key, value in content.get("settings", {}).items() if not key.startswith("config_")}
    hidden: Json = redacted({**content, "settings": settings, "code": None})
    return hidden


def _content(record: Record, live: Record) -> Json:
    record, state = record.wanted(), vars(record.state)
    content = {
        **_without_the_autoscalers_counts(record.readable()),
        **{name: state[name] or None for name in _OPTIONS if name in state},
        "settings": {key: value for key, value in record.state.settings.items() if value is not None},
        "keeper": {key: record.state.keeper.get(key) for key in ("enabled", "image", "service_account")},
        "code": state.get("package"),
    }
    if "pending" in state:
        # A service's release can be started again, or given up, with the same spec.
        is_new = bool(state["pending"]) and state["pending"] != vars(live.state)["pending"]
        content.update(builds_a_new_cluster=is_new, has_failed=phase_of(record) == FAILED)
    return content


def _without_the_autoscalers_counts(document: Json) -> Json:
    spec = document["spec"]
    theirs = ("scaleStrategy", "replicas") if spec.get("enableInTreeAutoscaling") else ("scaleStrategy",)
    groups = [{key: one[key] for key in one if key not in theirs} for one in spec.get("workerGroupSpecs", ())]
    return {**document, "spec": {**spec, "workerGroupSpecs": groups}}
