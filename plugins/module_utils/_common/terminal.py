"""Makes what a Pod printed safe for the user's terminal."""

from __future__ import annotations

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """Other escape codes could clear the screen or rewrite earlier lines, so they are spelt out."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", without_colours(text))
