"""Which names stand for a credential, and where text that cannot be parsed holds one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from .scrubber import SHORTEST_SEARCHED

#: What a stored record has in a credential's place.
PLACEHOLDER = re.compile(r"withheld-[0-9a-f]{12}")
_CREDENTIAL_NAME = re.compile(
    r"token(?!i[sz]er|s)|secret|passw|passphrase|requirepass|masterauth|credential|authorization|connection.?string|webhook.?url"
    r"|(^|[^a-z])(pass|pwd|pw|pat|auth|dsn|sas|cookie|creds)$|[^a-z]key$"
    r"|(api|access|auth|private|account|license|signing|encryption).?(key|tokens)",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(
    r"(path|file|dir|name|mode|enabled?|timeout|ref|_s|_ms|seconds|length|limit|size|_count|ttl)$|enable_|^invalid"
    r"|(sort|cache|partition|public|topology|label|tls_server).?key$|application_credentials$"
    r"|(bos|eos|pad|unk|sep|cls|mask|stop)_token(_ids?)?$|secretproviderclass|^client-key$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"""["']?\$([A-Z_][A-Z0-9_]*|\{\w+\}|\(.*)["']?|(?i:true|false)|\*+""", re.DOTALL)
_TELLTALE = re.compile(
    r"(?<![\w-])(hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|xox[abprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]+"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]+)"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@\[]{0,200}:([^/\s\"',]{1,500}|(?!\d+/)[^\s\"',@]{1,200})@")
_LABEL = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80})(?:\\?["'])?"""
    r"""(?:(?P<equals>=)| = (?=["']|[^\s(\[]{1,500}$)|(?P<colon>: +)|:(?=\\?["'])|(?P<space> +))""",
    re.MULTILINE,
)
_VALUE = re.compile(
    r"""(?:(?:Bearer|Basic) +)?"""
    r"""(?:"((?:[^"\\\n]|\\.)+)"|\\"([^"\n]*[^"\n\\])\\?"|'((?:[^'\\\n]|\\.)+)'|([^\s"';&|,}]+))"""
)
#: With a quote in it, as a shell reads it: 'it'"'"'s'.
_QUOTED_WORD = re.compile(r"""(?:[^\s"'\\;&|,}]|\\.|'[^']*'|"(?:[^"\\]|\\.)*"){1,2000}""", re.DOTALL)
_REST_OF_LINE = re.compile(r"[^\n]*[^\s]")


@lru_cache(maxsize=4096)
def names_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name)) and not _HARMLESS_NAME.search(name)


def is_reference(value: str) -> bool:
    """A variable, a switch, or what has been hidden already."""
    return _REFERENCE.fullmatch(value) is not None


def credential_spans(text: str, *, is_source: bool = False) -> Iterator[tuple[int, int]]:
    """A source is a script or a config file, whose quoting can be trusted. In a log, a value is taken to be a word."""
    for pattern in (_TELLTALE, _URL_PASSWORD):
        yield from (match.span(1) for match in pattern.finditer(text) if not is_reference(match[1]))
    yield from (match.span() for match in PLACEHOLDER.finditer(text))
    position = 0
    while label := _LABEL.search(text, position):
        name, position = label["name"], label.end()
        is_flag = name.startswith("--")
        if name != "Bearer" and ((label["space"] and not is_flag) or not names_credential(name)):
            continue
        if text.startswith("-", position) and (label["space"] or text.startswith("- ", position)):
            continue
        spans = [match.span(match.lastindex or 0)] if (match := _VALUE.match(text, position)) else []
        if spans and any(is_reference(text[spans[0][0] : spans[0][1] + more]) for more in (0, 1)):
            continue
        if is_source and (whole := _whole_value(text, label)) and (not match or whole.end() > match.end()):
            spans.append(whole.span())
        for start, end in spans:
            position = max(position, end)
            if is_flag or end - start >= SHORTEST_SEARCHED:
                yield start, end


def _whole_value(text: str, label: re.Match[str]) -> re.Match[str] | None:
    if label["equals"] or label["name"].startswith("--"):
        return _QUOTED_WORD.match(text, label.end())
    before = text[max(label.start() - 40, 0) : label.start()].rpartition("\n")[2]
    return _REST_OF_LINE.match(text, label.end()) if label["colon"] and not before.strip(" -") else None
