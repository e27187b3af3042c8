"""Takes the credentials out of a record, and puts them back.

Text that holds a credential is stored with a placeholder in the credential's place. A placeholder is drawn at random,
so it says nothing, and lasts as long as its text does, so an unchanged spec is stored unchanged.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import secrets
from collections.abc import Callable
from typing import Any

from .._common.credential_text import PLACEHOLDER
from .._common.objects import Json
from .._common.redact import HIDDEN, Scrubber, hidden_by_field, secrets_in
from .._manifest.raycluster.model import ORIGIN_NAME_LABEL
from .._manifest.syntax import is_dns_name
from .._render.labels import CLUSTER
from .encoding import compact
from .rayjob import CRON_JOB_LABEL
from .record import AnyRecord, Record

#: The fields of a state that hold the user's text, and those that hold some under each name of a group or cluster.
_TEXTS, _TEXTS_BY_NAME = ("active_config", "active_options", "trial_config", "smoke_test"), ("proven", "started_with")
#: Those that hold a hash of such text or of uploaded code, against which a guessed password could be tried.
_DIGESTS = ("identity", "sent", "package", "stored_code")
#: Where a known credential is looked for. Elsewhere the same word is more likely a port, a policy or a name.
_FREE_TEXT = frozenset(
    {
        *("value", "command", "args", "httpGet", "volumeAttributes", "options", "annotations", "metadata"),
        *("entrypoint", "runtimeEnvYAML", "serveConfigV2"),
    }
)
_SERVE_CONFIGS = (*_TEXTS, "started_with")
#: Objects are stored and found under these, even where one looks like a token, as sk-learn-training-cluster does.
_NAMES = frozenset({"name", "namespace", "groupName", CLUSTER, ORIGIN_NAME_LABEL, CRON_JOB_LABEL})


def credentials_in(record: Record) -> set[str]:
    return secrets_in(_each_text(record))


def has_credentials(record: Record) -> bool:
    return _has_them_in_code(record) or _hidden(record) != _parts(record)


def placeholders_in(record: Record) -> set[str]:
    return set(PLACEHOLDER.findall(compact(_parts(record))))


def with_placeholders(record: AnyRecord) -> AnyRecord:
    """As it is stored. Its `withheld` has what each placeholder stands for, with a digest of the text around it."""
    parts, hidden = _parts(record), _hidden(record)
    known, used, hides = dict(record.withheld), {}, hidden != parts or _has_them_in_code(record)
    earlier = [real for _, real in known.values()]
    for field in parts.keys() & _DIGESTS:
        # One that is withheld stays so, since it may be of a config that the manifest no longer has.
        hidden[field] = _each(parts[field], lambda one: HIDDEN if hides or one in earlier else one)

    def replaced(real: Any, shown: Any) -> Any:
        if shown == real or PLACEHOLDER.search(str(real)):
            return real
        fitting = (name for name, entry in known.items() if entry == [_digest(shown.replace(HIDDEN, name)), real])
        name = next(fitting, "") or f"withheld-{secrets.token_hex(6)}"
        used[name] = known[name] = [_digest(shown.replace(HIDDEN, name)), real]
        return shown.replace(HIDDEN, name)

    return _with_parts(record, _each_pair(parts, hidden, replaced), used)


def with_credentials(record: AnyRecord, withheld: Json) -> AnyRecord:
    """A placeholder stays where it is unknown, or where the text around it has been edited by hand."""
    used = {}

    def restored(stored: Any) -> Any:
        found = PLACEHOLDER.search(stored) if isinstance(stored, str) else None
        if not found or withheld.get(found[0], [""])[0] != _digest(stored):
            return stored
        used[found[0]] = withheld[found[0]]
        return withheld[found[0]][1]

    return _with_parts(record, _each(_parts(record), restored), used) if withheld else record


def with_credentials_of(live: Record | None, edited: AnyRecord) -> AnyRecord:
    """For a manifest that `kubectl get` has made of the record."""
    if not live or not live.withheld:
        return edited
    return dataclasses.replace(with_credentials(edited, live.withheld), withheld=live.withheld)


def without_lost_state(record: AnyRecord) -> AnyRecord:
    """What was noted beside the manifest can be done without, whereas no manifest could restore it."""
    state = vars(record.state)
    lost = [field for field in (*_TEXTS, *_TEXTS_BY_NAME, "sent") if PLACEHOLDER.search(str(state.get(field)))]
    return record.with_state(**{field: {} for field in lost}) if lost else record


def without_digests(record: AnyRecord) -> AnyRecord:
    """For a hash that anyone may read."""
    return record.with_state(**{field: "" for field in _DIGESTS if field in vars(record.state)})


def _has_them_in_code(record: Record) -> bool:
    return bool(vars(record.state).get("code_has_credentials"))


def _parts(record: Record) -> Json:
    state = vars(record.state)
    fields = (*_TEXTS, *_TEXTS_BY_NAME, *_DIGESTS)
    return {"document": record.document, **{field: state[field] for field in fields if state.get(field)}}


def _with_parts(record: AnyRecord, parts: Json, withheld: Json) -> AnyRecord:
    state = {field: value for field, value in parts.items() if field != "document"}
    return dataclasses.replace(record, document=parts["document"], withheld=withheld).with_state(**state)


def _each_text(record: Record) -> list[Json]:
    parts = _parts(record)
    by_name = [text for field in _TEXTS_BY_NAME for text in parts.get(field, {}).values()]
    return [record.document, *(parts[field] for field in _TEXTS if field in parts), *by_name]


def _hidden(record: Record) -> Json:
    """The record's parts, with stars for their credentials."""
    parts, scrubber = _parts(record), Scrubber(credentials_in(record))

    def hide(field: str, text: Json) -> Any:
        if field in _SERVE_CONFIGS:
            return scrubber.scrub(hidden_by_field(text))
        return _in_free_text(text, hidden_by_field(text), scrubber, is_free=False)

    for field, part in parts.items():
        if field in _TEXTS_BY_NAME:
            parts[field] = {name: hide(field, text) for name, text in part.items()}
        elif field not in _DIGESTS:
            parts[field] = hide(field, part)
    return parts


def _in_free_text(real: Any, hidden: Any, scrubber: Scrubber, *, is_free: bool) -> Any:
    """Amounts and other numbers stay as they are, since Ray's autoscaler and a CRD's schema read them."""
    if isinstance(real, dict):
        return {
            key: item
            if (key == "resources" and not is_free) or _is_name(key, item)
            else _in_free_text(item, hidden[key], scrubber, is_free=key != "labels" and (is_free or key in _FREE_TEXT))
            for key, item in real.items()
        }
    if isinstance(real, list):
        return [_in_free_text(*pair, scrubber, is_free=is_free) for pair in zip(real, hidden)]
    if not is_free:
        return hidden if isinstance(real, str) else real
    if isinstance(hidden, str) and hidden.startswith("{"):
        # A Serve config has to stay JSON.
        with contextlib.suppress(ValueError, RecursionError):
            parsed = json.loads(hidden)
            scrubbed = scrubber.scrub(parsed)
            return hidden if scrubbed == parsed else compact(scrubbed)
    return scrubber.scrub(hidden)


def _is_name(key: str, value: Any) -> bool:
    return key in _NAMES and isinstance(value, str) and is_dns_name(value)


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    return _each_pair(value, value, lambda leaf, _same: change(leaf))


def _each_pair(one: Any, other: Any, merge: Callable[[Any, Any], Any]) -> Any:
    if isinstance(one, dict):
        return {key: _each_pair(item, other[key], merge) for key, item in one.items()}
    if isinstance(one, list):
        return [_each_pair(*pair, merge) for pair in zip(one, other)]
    return merge(one, other)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
