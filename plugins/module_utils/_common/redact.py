"""Finds credentials in manifests and keeps them out of what a run shows."""

from __future__ import annotations

import base64
import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from .scrubber import HIDDEN, SHORTEST_SEARCHED, Scrubber, hide_spans

__all__ = ["HIDDEN", "Scrubber", "hide_in_text", "public_names", "redacted", "secrets_in"]

_CREDENTIAL_NAME = re.compile(
    r"token(?!i[sz]er|s)|secret|passw|passphrase|requirepass|masterauth|credential|authorization|connection.?string|webhook.?url"
    r"|(^|[^a-z])(pass|pwd|pw|pat|auth|dsn|sas|cookie|creds)$|[^a-z]key$"
    r"|(api|access|auth|private|account|license|signing|encryption).?(key|tokens)",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(
    r"(path|file|dir|name|mode|enabled?|timeout|ref|_s|_ms|seconds|length|limit|size|_count|ttl)$|enable_|^invalid"
    r"|(sort|cache|partition|public|topology|label|tls_server).?key$|application_credentials$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"""["']?\$([A-Z_][A-Z0-9_]*|\{\w+\}|\(.*)["']?|(?i:true|false)|\*+""", re.DOTALL)
#: In a variable's value no shell reads `$NAME`, so there it is the credential itself.
_SHELL_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]*")
_TELLTALE = re.compile(
    r"(?<![\w-])(hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]+)"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@\[]{0,200}:([^/\s\"',]{1,500}|(?!\d+/)[^\s\"',@]{1,200})@")
_LABEL = re.compile(r"""(?<![\w.-])(?P<name>[\w.-]{1,80})(?:\\?["'])?(?:=|: +|:(?=\\?["'])|(?P<space> +))""")
_VALUE = re.compile(r"""(?:(?:Bearer|Basic) +)?(?:\\?"([^"\n]*[^"\n\\])\\?"|'([^'\n]+)'|([^\s"';&|,}]+))""")
_FLAG = re.compile(r"--[\w-]+")
#: Maps whose keys are the user's own words, where a key can name a credential.
_FREE_MAPS = frozenset({"rayStartParams", "env_vars", "annotations", "data", "metadata_json"})
_PUBLIC_FIELDS = frozenset({"namespace", "image", "groupName", "secretName", "redisAddress"})

Hide = Callable[[str], str]


def secrets_in(value: Any) -> set[str]:
    """The credentials to search other text for, which leaves out any that is part of a public name."""
    found: set[str] = set()

    def note(secret: str) -> str:
        found.add(secret)
        return secret

    _rewritten(value, note, "")
    public = "\0".join(set(public_names(value)))
    return {secret for secret in found if secret not in public}


def public_names(value: Any, parent: str = "") -> Iterator[str]:
    """Names and images, which every listing of the cluster shows."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from public_names(item, parent)
    elif isinstance(value, Mapping) and parent not in (*_FREE_MAPS, "stringData"):
        for key, item in value.items():
            if not isinstance(item, str):
                yield from public_names(item, key)
            elif key in _PUBLIC_FIELDS or (key == "name" and parent in ("metadata", "containers")):
                yield hide_in_text(item)


def redacted(value: Any) -> Any:
    return Scrubber(secrets_in(value)).scrub(_rewritten(value, lambda _secret: HIDDEN, ""))


def hide_in_text(text: str) -> str:
    """Hides what looks like a credential in text of unknown origin, and its other occurrences there."""
    spans = list(_spans(text))
    hidden: str = Scrubber(text[start:end] for start, end in spans).scrub(hide_spans(text, spans)) if spans else text
    return hidden


@lru_cache(maxsize=4096)
def _names_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def _whole(value: Any, hide: Hide) -> Any:
    if isinstance(value, (Mapping, list, tuple)):
        return _rewritten(value, hide, "")
    if value is None or isinstance(value, bool) or not str(value) or _REFERENCE.fullmatch(str(value)):
        return value
    _in_text(str(value), hide)
    hide(str(value).strip("\"'"))
    return hide(str(value))


def _rewritten(value: Any, hide: Hide, parent: str) -> Any:
    if isinstance(value, str):
        return _in_text(value, hide)
    if isinstance(value, (list, tuple)):
        flags = [None, *(item if isinstance(item, str) and _FLAG.fullmatch(item) else None for item in value)]
        return [
            _whole(item, hide) if flag and _names_credential(flag) and not following else _rewritten(item, hide, parent)
            for item, flag, following in zip(value, flags, flags[1:])
        ]
    if not isinstance(value, Mapping):
        return value
    if value.get("kind") == "Secret":
        return _secret_object(value, hide)
    named = parent == "redisPassword" or _names_credential(str(value.get("name", "")))
    if named and _SHELL_VARIABLE.fullmatch(str(value.get("value"))):
        return {**value, "value": hide(value["value"])}
    return {
        key: _whole(item, hide)
        if (key == "value" and named) or (parent in _FREE_MAPS and _names_credential(str(key)))
        else _rewritten(item, hide, key)
        for key, item in value.items()
    }


def _secret_object(secret: Mapping[str, Any], hide: Hide) -> dict[str, Any]:
    sections = {key: secret[key] for key in ("data", "stringData") if isinstance(secret.get(key), Mapping)}
    plain = [str(item) for item in sections.get("stringData", {}).values()]
    for encoded in sections.get("data", {}).values():
        with contextlib.suppress(ValueError):
            plain.append(base64.b64decode(str(encoded)).decode())
    for content in plain:
        hide(content)
        _in_text(content, hide)  # A whole file's credentials may also be quoted one by one.
    hidden = {key: {name: hide(str(item)) for name, item in section.items()} for key, section in sections.items()}
    return {key: hidden[key] if key in hidden else _rewritten(item, hide, key) for key, item in secret.items()}


def _in_text(text: str, hide: Hide) -> str:
    spans = list(_spans(text))
    for start, end in spans:
        hide(text[start:end])
    return hide_spans(text, spans)


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in (_TELLTALE, _URL_PASSWORD):
        yield from (match.span(1) for match in pattern.finditer(text) if not _REFERENCE.fullmatch(match[1]))
    position = 0
    while label := _LABEL.search(text, position):
        name, position = label["name"], label.end()
        is_flag = name.startswith("--")
        if name != "Bearer" and ((label["space"] and not is_flag) or not _names_credential(name)):
            continue
        if text.startswith("-", position) and (label["space"] or text.startswith("- ", position)):
            continue
        if match := _VALUE.match(text, position):
            start, end = match.span(match.lastindex or 0)
            position = match.end()
            reference = text[start : end + 1] if text.startswith("${", start) else text[start:end]
            is_reference = _REFERENCE.fullmatch(reference) or _REFERENCE.fullmatch(text[start:end])
            if (is_flag or end - start >= SHORTEST_SEARCHED) and not is_reference:
                yield start, end
