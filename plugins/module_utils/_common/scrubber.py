"""Replaces known secrets wherever they stand, such as in a log or in the API server's words."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

HIDDEN = "********"
#: Shorter values are hidden in their own field only: elsewhere they would match by chance.
SHORTEST_SEARCHED = 5
#: Shorter values, such as a Secret's "admin", are not hidden inside a longer word.
_SHORTEST_IN_A_WORD = 8
#: With more, a regular expression is slower than a look at every position.
_MOST_ALTERNATIVES = 50
#: Fields with a fixed set of values, which a playbook may test.
_FIXED_VALUES = frozenset({"apiVersion", "kind", "mode", "phase", "protocol", "state", "status", "type", "verb"})
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: set[str] = set()
        self._public = ""
        self._search: _Search | None = None
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        self._secrets.update(secrets)
        self._search = None

    def spare(self, names: Iterable[str]) -> None:
        """A password that is part of one of these is not searched for: the gaps would spoil results and betray it."""
        self._public = "\0".join([self._public, *names])
        self._search = None

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if self._search is None:
            forms = (form for secret in self._secrets for form in _forms(secret))
            self._search = _Search(form for form in forms if form not in self._public)
        return self._search.spans(text)

    def scrub(self, value: Any) -> Any:
        if isinstance(value, str):
            return hide_spans(value, self.spans(value))
        if isinstance(value, Mapping):
            return {key: item if _is_fixed(key, item) else self.scrub(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.scrub(item) for item in value]
        return value


def hide_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _is_fixed(key: object, item: object) -> bool:
    return key in _FIXED_VALUES and isinstance(item, str) and len(item) < 16 and item.isalpha()


def _forms(secret: str) -> Iterator[str]:
    if len(secret.strip()) < SHORTEST_SEARCHED:
        return
    for plain in {secret, secret.strip()}:
        encoded = plain.encode(errors="replace")
        yield from (quote(encoded, safe=""), base64.b64encode(encoded).decode())
        # Twice, since a message may quote JSON that is inside a text.
        for once in _quoted(plain):
            yield from (once, *_quoted(once))
    yield secret.strip()


def _quoted(plain: str) -> set[str]:
    """As JSON, Go, Python and a shell write it between quotes."""
    in_json, in_python = json.dumps(plain, ensure_ascii=False)[1:-1], repr(plain + '"')[1:-2]
    by_programs = {in_json, in_json.translate(_GO_ESCAPES), json.dumps(plain)[1:-1], in_python, repr(plain)[1:-1]}
    return {*by_programs, plain.replace("'", "'\"'\"'")}


class _Search:
    """Looks secrets up by their first characters, so that the time grows with the text and not with their number."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = set(secrets)
        self._lengths: dict[str, set[int]] = {}
        for secret in self._secrets:
            self._lengths.setdefault(secret[:SHORTEST_SEARCHED], set()).add(len(secret))
        is_few = len(self._lengths) <= _MOST_ALTERNATIVES
        self._starts = re.compile("|".join(map(re.escape, self._lengths)) if is_few else "(?s).")

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        position = 0
        while self._secrets and (match := self._starts.search(text, position)):
            start = match.start()
            position = start + 1
            for length in self._lengths.get(text[start : start + SHORTEST_SEARCHED], ()):
                end = start + length
                in_a_word = text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()
                if text[start:end] in self._secrets and (length >= _SHORTEST_IN_A_WORD or not in_a_word):
                    yield start, min(end, len(text))
