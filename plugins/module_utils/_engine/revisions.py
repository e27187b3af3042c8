"""Which edits make a revision, and what a rollback takes from one."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection
from typing import NamedTuple

from .._common.clock import timestamp
from .._common.objects import Json
from .._common.redact import Scrubber, hide_in_text, secrets_in
from .._kube.client import Client
from .._kube.errors import ApiError
from .._manifest.raycluster.model import OPTION_SETTINGS
from .._store.history import Revision, current_revision, find_revision, outcome_of, with_outcome
from .._store.record import AnyRecord, Record
from .diff import field_lines

#: The setting in which a RayService notes a digest of each ConfigMap with code that has changed.
CONFIG_MAPS = "config_maps"
_MOST_CHANGES, _LONGEST_LINE, _LONGEST_CAUSE = 10, 300, 1000


class Cause(NamedTuple):
    text: str = ""
    #: The revision that the edit goes back to.
    rollback_to: int = 0


def revises(live: Record, target: Record) -> bool:
    return bool(field_lines(_content(live), _content(target)))


def with_revision(client: Client, live: AnyRecord | None, target: AnyRecord, cause: Cause) -> AnyRecord:
    """Counts, suspensions and restarts make no revision."""
    changes = field_lines(_content(live), _content(target)) if live else []
    if live and not changes:
        return target
    # It is shown long after the spec by which its secrets could be recognised.
    scrubber = Scrubber(secrets_in([one.readable() for one in (live, target) if one]))
    changes = scrubber.scrub(changes)
    entry: Json = {
        "revision": current_revision(live).number + 1 if live else 1,
        "time": timestamp(client.now()),
        "user": _user(client),
        "cause": hide_in_text(scrubber.scrub(cause.text))[:_LONGEST_CAUSE]
        or (f"rollback to revision {cause.rollback_to}" if cause.rollback_to else ""),
        "changes": [line.removeprefix("~ ")[:_LONGEST_LINE] for line in changes[:_MOST_CHANGES]],
    }
    entry.update({"rollback_to": cause.rollback_to} if cause.rollback_to else {})
    return with_outcome(target.with_state(revision=entry), "running")


def rollback_target(client: Client, live: Record, wanted: str, *, is_rolling: bool) -> Revision:
    """Its document lacks what a rollback leaves as it is, and its settings reset those that it does not have."""
    current = current_revision(live)
    # Or running an interrupted rollback again would undo it.
    goes_on = wanted == "previous" and is_rolling and "rollback_to" in current.entry and outcome_of(live) != "failed"
    revision = current if goes_on else find_revision(client, live, wanted)
    document = _without_counts(revision.document, {group["groupName"] for group in _groups(live.document)})
    keys = [*OPTION_SETTINGS, *revision.settings.keys() & {CONFIG_MAPS}]
    return revision._replace(document=document, settings={key: revision.settings.get(key) for key in keys})


def _content(record: Record) -> Json:
    record = record.wanted()
    shown = dataclasses.replace(record, document=_without_counts(record.document)).readable()
    settings = {
        key: value
        for key, value in record.state.settings.items()
        if key in (*OPTION_SETTINGS, CONFIG_MAPS) and value is not None
    }
    return {"metadata": shown["metadata"], "spec": shown["spec"], "settings": settings}


def _groups(document: Json) -> list[Json]:
    groups: list[Json] = document["spec"].get("rayClusterConfig", document["spec"]).get("workerGroupSpecs", [])
    return groups


def _without_counts(document: Json, of: Collection[str] | None = None) -> Json:
    """`of` names the groups that lose their count; by default, all."""
    document = copy.deepcopy(document)
    document["spec"].pop("suspend", None)
    for group in _groups(document):
        for field in ("scaleStrategy", "suspend", *(["replicas"] if of is None or group["groupName"] in of else [])):
            group.pop(field, None)
    return document


def _user(client: Client) -> str | None:
    """None before Kubernetes 1.28, which cannot say."""
    try:
        review = client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", "a review of the user", {})
    except ApiError:
        return None
    return str(review["status"]["userInfo"].get("username", "")) or None
