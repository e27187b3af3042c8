"""The Pods that a cluster's record expects to be there. One that goes while it is listed has ended unasked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._common.objects import Json

#: In place of a count, for a Pod whose own end is known.
ENDED = -1
#: Above this many Pods, their nodes would make up most of every write of the record.
_MOST_WITH_NODES = 50


class Entry(NamedTuple):
    #: How many ends of its containers are known.
    ends: int = 0
    node: str = ""


def read_roster(stored: Json) -> dict[str, Entry]:
    return dict(_entries(stored))


def stored_roster(roster: Mapping[str, Entry]) -> Json:
    """By the start that their names share, a word for each Pod: SUFFIX[:ENDS[:NODE]]."""
    words: dict[str, list[str]] = {}
    for name, (ends, node) in sorted(roster.items()):
        prefix, _, suffix = name.rpartition("-")
        word = f"{suffix}:{ends or ''}:{node if len(roster) <= _MOST_WITH_NODES else ''}"
        words.setdefault(prefix, []).append(word.rstrip(":"))
    return {prefix: " ".join(of_prefix) for prefix, of_prefix in words.items()}


def _entries(stored: Json) -> Iterator[tuple[str, Entry]]:
    for prefix, words in stored.items():
        for word in words.split():
            suffix, ends, node = f"{word}::".split(":")[:3]
            yield f"{prefix}-{suffix}" if prefix else suffix, Entry(int(ends or 0), node)
