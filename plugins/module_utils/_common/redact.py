"""Decides what is secret in an object, by one rule for every kind and field, and keeps it out of what a run shows."""

from __future__ import annotations

import base64
import contextlib
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .credential_text import credential_spans, is_reference, names_credential
from .scrubber import HIDDEN, Scrubber, hide_spans

__all__ = ["HIDDEN", "Scrubber", "hidden_by_field", "hide_in_text", "public_names", "redacted", "secrets_in"]

#: In a variable's value no shell reads `$NAME`, so there it is the credential itself.
_SHELL_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]*")
_ESCAPE = re.compile(r"\\(?:x([0-9A-Fa-f]{2})|u([0-9A-Fa-f]{4})|(.))")
_FLAG = re.compile(r"--[\w-]+")
_FLAG_WITH_VALUE = re.compile(r"(--[\w.-]+)=(.+)", re.DOTALL)
#: Kubernetes' ways to point at a credential without holding it, each with the field that tells it.
_POINTERS = {
    "name": {"name", "namespace", "key", "items", "optional"},
    "secretName": {"secretName", "items", "optional", "defaultMode"},
    "path": {"path", "audience", "expirationSeconds"},
    "valueFrom": {"valueFrom"},
}
#: Maps whose keys are the user's own words, so that none of them is a public field.
_FREE_MAPS = frozenset({"rayStartParams", "env_vars", "annotations", "data", "stringData", "args", "user_config"})
_PUBLIC_FIELDS = frozenset({"namespace", "image", "groupName", "secretName", "redisAddress"})
#: JSON in text, as a stored Serve config or runtime environment is, perhaps in a shell's quotes.
_JSON_START = re.compile(r"""\s*['"]?[{\[]""")

Hide = Callable[[str], str]


def secrets_in(value: Any) -> set[str]:
    """The credentials to search other text for, which leaves out any that is part of a public name."""
    found: set[str] = set()

    def note(secret: str) -> str:
        found.add(secret)
        return secret

    _rewritten(value, note)
    public = "\0".join(set(public_names(value)))
    return {secret for secret in found if secret not in public}


def public_names(value: Any, parent: str = "") -> Iterator[str]:
    """Names and images, which every listing of the cluster shows."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from public_names(item, parent)
    elif isinstance(value, Mapping) and parent not in _FREE_MAPS:
        for key, item in value.items():
            if not isinstance(item, str):
                yield from public_names(item, key)
            elif key in _PUBLIC_FIELDS or (key == "name" and parent in ("metadata", "containers")):
                yield hide_in_text(item)


def redacted(value: Any) -> Any:
    return Scrubber(secrets_in(value)).scrub(hidden_by_field(value))


def hidden_by_field(value: Any) -> Any:
    """Each credential where it can be told for one, but not its other occurrences."""
    return _rewritten(value, lambda _secret: HIDDEN)


def hide_in_text(text: str) -> str:
    """Hides what looks like a credential in text of unknown origin, and its other occurrences there."""
    spans = list(credential_spans(text))
    hidden: str = Scrubber(text[start:end] for start, end in spans).scrub(hide_spans(text, spans)) if spans else text
    return hidden


def _rewritten(value: Any, hide: Hide) -> Any:
    if isinstance(value, str):
        return _in_text(value, hide)
    if isinstance(value, (list, tuple)):
        return _arguments(value, hide)
    if not isinstance(value, Mapping):
        return value
    if value.get("kind") == "Secret":
        return _secret_object(value, hide)
    named = names_credential(str(value.get("name", "")))
    if named and _SHELL_VARIABLE.fullmatch(str(value.get("value"))):
        return {**value, "value": hide(value["value"])}
    return {
        key: (_whole if (key == "value" and named) or names_credential(str(key)) else _rewritten)(item, hide)
        for key, item in value.items()
    }


def _whole(value: Any, hide: Hide) -> Any:
    """What stands under a credential's name, however deep."""
    if isinstance(value, Mapping):
        if any(telling in value and value.keys() <= fields for telling, fields in _POINTERS.items()):
            return value
        return {key: _whole(item, hide) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_whole(item, hide) for item in value]
    if value is None or isinstance(value, bool) or not str(value) or is_reference(str(value)):
        return value
    _in_text(str(value), hide)
    _hide_unquoted(str(value), hide)
    return hide(str(value))


def _arguments(items: Sequence[Any], hide: Hide) -> list[Any]:
    result, previous = [], ""
    for item in items:
        word = item if isinstance(item, str) else ""
        joined = _FLAG_WITH_VALUE.fullmatch(word)
        if _FLAG.fullmatch(previous) and names_credential(previous) and not _FLAG.fullmatch(word):
            result.append(_whole(item, hide))
        elif joined and names_credential(joined[1]):
            result.append(f"{joined[1]}={_whole(joined[2], hide)}")
        else:
            result.append(_rewritten(item, hide))
        previous = word
    return result


def _secret_object(secret: Mapping[str, Any], hide: Hide) -> dict[str, Any]:
    sections = {key: secret[key] for key in ("data", "stringData") if isinstance(secret.get(key), Mapping)}
    plain = [str(item) for item in sections.get("stringData", {}).values()]
    for encoded in sections.get("data", {}).values():
        with contextlib.suppress(ValueError):
            plain.append(base64.b64decode(str(encoded)).decode())
    for content in plain:
        hide(content)
        _in_text(content, hide)  # A whole file's credentials may also be quoted one by one.

    def value_of(item: Any) -> Any:
        return _whole(item, hide) if isinstance(item, (Mapping, list)) else hide(str(item))

    hidden = {key: {name: value_of(item) for name, item in section.items()} for key, section in sections.items()}
    return {key: hidden[key] if key in hidden else _rewritten(item, hide) for key, item in secret.items()}


def _in_text(text: str, hide: Hide) -> str:
    if _JSON_START.match(text):
        with contextlib.suppress(ValueError, RecursionError):
            return _in_json(text, hide)
    spans = list(credential_spans(text, is_source=True))
    for start, end in spans:
        hide(text[start:end])
        _hide_unquoted(text[start:end], hide)
    return hide_spans(text, spans)


def _in_json(text: str, hide: Hide) -> str:
    is_quoted = text.lstrip()[0] in "'\""
    (plain,) = shlex.split(text) if is_quoted else [text]
    parsed = json.loads(plain)
    shown = _rewritten(parsed, hide)
    if shown == parsed:
        return text
    written = json.dumps(shown, separators=(", ", ": ") if json.dumps(parsed) == plain else (",", ":"))
    return shlex.quote(written) if is_quoted else written


def _hide_unquoted(written: str, hide: Hide) -> None:
    """A program prints the value that the shell gave it, or that it read from YAML or JSON."""
    if any(mark in written for mark in "\"'\\") and len(written) < 10_000:
        inner = written.strip("\"'")
        for plain in (inner, inner.replace("''", "'"), _ESCAPE.sub(_unescaped, inner)):
            hide(plain)
        with contextlib.suppress(ValueError):
            (word,) = shlex.split(written)
            hide(word)


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1] or escape[2]
    return chr(int(code, 16)) if code else {"n": "\n", "t": "\t", "r": "\r"}.get(escape[3], escape[3])
