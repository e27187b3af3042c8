"""Cron schedules. The keeper runs on a Ray image, which has no library for them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone, tzinfo

_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
#: Each field's title, its lowest and highest value, and the names of its values.
_FIELDS = (
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day of the month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("day of the week", 0, 6, "sun mon tue wed thu fri sat"),
)
_NUMBER = r"(?:\+?[0-9]{1,9}|[a-z]{3})"
_ITEM = re.compile(rf"(?:[*?]|({_NUMBER})(?:-({_NUMBER}))?)(?:/(\+?[0-9]{{1,9}}))?")
_ANY = re.compile(r"[*?](?:/\+?0*1)?")
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(ms|[hms])")
_SECONDS_IN = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
#: Eight years can pass between two 29ths of February.
_LONGEST_GAP_IN_DAYS = 8 * 366


class Schedule:
    def after(self, since: float) -> int:
        """The first tick, in seconds since the epoch."""
        raise NotImplementedError

    def latest(self, since: float, now: float) -> int | None:
        """The last tick that is after `since` and not after `now`."""
        raise NotImplementedError


@dataclass(frozen=True)
class _Interval(Schedule):
    seconds: int

    def after(self, since: float) -> int:
        return int(since) + self.seconds

    def latest(self, since: float, now: float) -> int | None:
        passed = int(now - since) // self.seconds
        return int(since) + passed * self.seconds if passed > 0 else None


@dataclass(frozen=True)
class _Calendar(Schedule):
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    #: Where both kinds of day are restricted, cron takes a day that matches either.
    either_day: bool
    zone: tzinfo

    def after(self, since: float) -> int:
        later = (tick for day in self._days(since, 1) for tick in self._ticks(day) if tick > since)
        tick = next(later, None)
        if tick is None:
            raise ValueError("names a day that never comes")
        return tick

    def latest(self, since: float, now: float) -> int | None:
        tick = next((tick for day in self._days(now, -1) for tick in reversed(self._ticks(day)) if tick <= now), 0)
        return tick if tick > since else None

    def _days(self, start: float, direction: int) -> Iterator[date]:
        first = datetime.fromtimestamp(start, self.zone).date()
        for count in range(-1, _LONGEST_GAP_IN_DAYS):
            day = first + timedelta(days=count * direction)
            matches = (day.day in self.days, day.isoweekday() % 7 in self.weekdays)
            if day.month in self.months and (any(matches) if self.either_day else all(matches)):
                yield day

    def _ticks(self, day: date) -> list[int]:
        """A time that the clocks skip comes once, late. One that they repeat comes twice only if every hour does."""
        return sorted(
            {
                int(datetime(day.year, day.month, day.day, hour, minute, tzinfo=self.zone, fold=fold).timestamp())
                for hour in self.hours
                for minute in self.minutes
                for fold in ((0, 1) if len(self.hours) == 24 else (0,))
            }
        )


def parse_schedule(text: str, zone: tzinfo = timezone.utc) -> Schedule:
    """Raises ValueError, with words that follow the field's name."""
    words = _DESCRIPTORS.get(text.strip().lower(), text).lower().split()
    if len(words) == 2 and words[0] == "@every":
        return _interval(words[1])
    if len(words) != len(_FIELDS):
        raise ValueError("needs five fields: minute, hour, day of the month, month and day of the week")
    minutes, hours, days, months, weekdays = (_values(word, *field) for word, field in zip(words, _FIELDS))
    either_day = not any(_ANY.fullmatch(item) for position in (2, 4) for item in words[position].split(","))
    sundays_as_0 = frozenset(day % 7 for day in weekdays)
    return _Calendar(minutes, hours, days, months, sundays_as_0, either_day, zone)


def _interval(duration: str) -> _Interval:
    seconds = sum(float(count) * _SECONDS_IN[unit] for count, unit in _DURATION.findall(duration))
    if _DURATION.sub("", duration) or seconds < 60:
        raise ValueError("needs a duration of a minute or more after @every, such as 1h30m")
    return _Interval(int(seconds))


def _values(word: str, title: str, lowest: int, highest: int, names: str) -> frozenset[int]:
    def number(text: str) -> int:
        return names.split().index(text) + lowest if text in names.split() else -1 if text.isalpha() else int(text)

    # Sunday may be written as 7, but a step with no end stops at Saturday, as under KubeRay.
    limit = 7 if names.startswith("sun") else highest
    values: set[int] = set()
    for item in [item for item in word.split(",") if item] or [word]:
        match = _ITEM.fullmatch(item)
        first, last, step = match.groups() if match else ("", "", "0")
        start = number(first) if first else lowest
        end = number(last) if last else start if first and not step else highest
        if not lowest <= start <= end <= limit or not int(step or 1):
            raise ValueError(f"has {item[:20]!r} as its {title}, which goes from {lowest} to {highest}")
        values.update(range(start, end + 1, int(step or 1)))
    return frozenset(values)
