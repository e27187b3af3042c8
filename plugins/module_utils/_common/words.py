"""Wording that messages share."""

from __future__ import annotations


def listed(names: tuple[str, ...] | list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def start_of(text: str, most: int) -> str:
    """At most about that many characters, cut at the end of a line or else of a word."""
    if len(text) <= most:
        return text
    start = text[: most + 1]
    kept = start.rpartition("\n" if "\n" in start.strip() else " ")[0]
    return f"{kept.rstrip() or text[:most]} ..."


def end_of(text: str, most: int) -> str:
    """As `start_of`, from the other end."""
    if len(text) <= most:
        return text
    end = text[-most - 1 :]
    return end.partition("\n")[2] if "\n" in end.rstrip() else f"... {end.partition(' ')[2] or text[-most:]}"
