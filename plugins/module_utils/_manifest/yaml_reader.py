"""Builds documents from PyYAML's events.

Its own loaders would lose the spelling of numbers and the lines of duplicate keys, refuse an anchor that is
defined twice, and expand merges or overflow the stack before any limit could be checked.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from .._common.errors import ManifestError, RayOpsError
from .findings import Findings
from .limits import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY
from .scalar import Scalar

try:
    import yaml
except ImportError:
    HAS_YAML = False
else:
    HAS_YAML = True

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", "!unsafe", *(_TAG + name for name in ("str", "timestamp", "value", "merge")))
_LONGEST_NUMBER = 64
_UNFINISHED = object()
#: Spaces that a web page or a word processor leaves, and that YAML reads as letters.
_ODD_SPACE = "[\xa0\u2000-\u200b\u202f\u205f\u2060\u3000]"
_ODD_LAYOUT = re.compile(rf"[- ]*(?:\w[-\w./]*: *)?({_ODD_SPACE})")
_ODD_END = re.compile(f"({_ODD_SPACE})$")
_FENCE = re.compile(r"^(?:```|~~~)", re.MULTILINE)


def read_yaml(content: str, findings: Findings) -> list[Any]:
    if not HAS_YAML:
        raise RayOpsError("Reading YAML needs the Python package PyYAML. Install it with pip.")
    try:
        return _Reader(yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), findings).documents()
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        # PyYAML's own message quotes the line, which may hold a secret.
        if "depth" in str(getattr(error, "problem", "")):  # Newer versions of libyaml have a limit of their own.
            raise ManifestError(TOO_DEEP) from None
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise ManifestError("The manifest holds a control character. Save it as plain UTF-8 text.") from None
        raise _syntax_error(content, mark) from None


def _syntax_error(content: str, mark: Any) -> ManifestError:
    if fence := _FENCE.search(content):
        line = content.count("\n", 0, fence.start()) + 1
        return ManifestError(f"The manifest has a Markdown fence at line {line}. Keep only what is between the fences.")
    # The parser may stumble a line before or after the cause.
    for number, text in list(enumerate(content.split("\n")))[max(mark.line - 1, 0) : mark.line + 2]:
        if odd := _ODD_LAYOUT.match(text):
            return _odd_space(odd[1], number)
    return _invalid(mark, "Check the indentation (spaces, not tabs) and the quotes, and render any template first.")


def _odd_space(character: str, line: int) -> ManifestError:
    return ManifestError(
        f"The manifest has {_named(character)} at line {line + 1}, where YAML needs a plain space. "
        "Replace every one of them; they come with text copied from a web page."
    )


def _named(character: str) -> str:
    return f"the {unicodedata.name(character).lower()} (U+{ord(character):04X})"


def _invalid(mark: Any, advice: str) -> ManifestError:
    return ManifestError(f"The manifest is not valid YAML at line {mark.line + 1}, column {mark.column + 1}. {advice}")


class _Reader:
    def __init__(self, events: Iterator[Any], findings: Findings) -> None:
        self._events = events
        self._findings = findings
        self._anchors: dict[str, Any] = {}
        self._count = 0
        self._resolver: Any = yaml.resolver.Resolver()
        self._constructor: Any = yaml.constructor.SafeConstructor()

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        return [self._value(next(self._events), 0) for _ in starts]

    def _value(self, event: Any, depth: int) -> Any:
        self._spend(1)
        if depth > MAX_DEPTH:
            raise ManifestError(TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._aliased(event)
        if event.anchor:
            self._anchors[event.anchor] = _UNFINISHED
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _spend(self, values: int) -> None:
        self._count += values
        if self._count > 2 * MAX_VALUES:  # Keys count here too.
            raise ManifestError(TOO_MANY)

    def _aliased(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _invalid(event.start_mark, "No anchor has this name. Put text that starts with * in quotes.")
        if self._anchors[event.anchor] is _UNFINISHED:
            raise ManifestError(TOO_DEEP)
        return self._anchors[event.anchor]

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._children():
            key = self._key(event, depth)
            value = self._value(next(self._events), depth)
            if key == "<<" and not getattr(event, "style", None):
                for source in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise _invalid(event.start_mark, "Only mappings can be merged. Check the alias after <<.")
                    self._spend(len(source))
                    merged.update(source)
                continue
            if key in own:
                self._findings.warn_of_duplicate(key, event.start_mark.line + 1)
            own[key] = value
        return {**merged, **own}

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        if isinstance(key, (str, Scalar)):
            return key.text if isinstance(key, Scalar) else key
        if isinstance(event, yaml.ScalarEvent):
            return str(event.value)
        raise _invalid(event.start_mark, "A key must be text. Render any template first, or put {{ }} in quotes.")

    def _scalar(self, event: Any) -> Any:
        written: str = event.value
        if not event.style and not written.isascii():
            if odd := _ODD_LAYOUT.match(written):
                raise _odd_space(odd[1], event.start_mark.line)
            if odd := _ODD_END.search(written):
                advice = "which becomes part of the text. Remove it, or put the text in quotes."
                self._findings.warn(f"line {event.end_mark.line + 1}", f"has {_named(odd[1])} after a word, {advice}")
            if written[0] in "\u201c\u201e\u2018":
                advice = "which become part of the text. Use straight ones."
                self._findings.warn(f"line {event.start_mark.line + 1}", f"has curly quotes, {advice}")
        tag = event.tag or self._resolver.resolve(yaml.ScalarNode, written[: _LONGEST_NUMBER + 1], event.implicit)
        if tag == _TAG + "null":
            return None
        if tag in (_TAG + "bool", _TAG + "int", _TAG + "float"):
            # Kubernetes does not read 12:30 as a number in base 60.
            if ":" in written or len(written) > _LONGEST_NUMBER:
                return written
            try:
                construct = self._constructor.yaml_constructors[tag]
                return Scalar(written, construct(self._constructor, yaml.ScalarNode(tag, written)))
            except (ValueError, LookupError):  # Such as "0x_", which only looks like a number.
                return written
        if tag == _TAG + "binary":  # Kubernetes wants the base64 itself.
            return "".join(written.split())
        if event.tag and tag not in _TEXT_TAGS:
            advice = "Put text that starts with ! in quotes. In place of !vault, encrypt the whole file."
            raise _invalid(event.start_mark, f"The tag is not known. {advice}")
        return written
