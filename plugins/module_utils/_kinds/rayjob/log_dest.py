"""Saves a finished job's log in the file that `log_dest` names."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import IO

from ..._common.clock import parse_time
from ..._common.errors import RayOpsError
from ..._common.scrubber import HIDDEN
from ..._store.rayjob import JobRecord
from .log import MISSING, WITHHELD

#: Ends the name of the file while it is being written.
PART = ".part"
_COMPARED_CHARACTERS = 200


def save_log(path: str, job: JobRecord, copy_whole: Callable[[IO[bytes]], bool]) -> bool:
    """Whether the file may be taken to hold all of it. `copy_whole` says whether Ray still had the log."""

    def write_stored(file: IO[bytes]) -> bool:
        file.write(job.logs.encode())
        return True

    try:
        if job.state.log_offset and (_write(path, copy_whole) or _was_saved(path, job)):
            return True
        _write(path, write_stored)
    except OSError as error:
        raise RayOpsError(
            f"Cannot write log_dest {path}: {error.strerror}. Nothing was cleaned up; run again."
        ) from error
    return not job.state.log_offset


def _write(path: str, fill: Callable[[IO[bytes]], bool]) -> bool:
    """A file gets its name only once it is whole. A device or a pipe is written as it is."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            return fill(file)
    path = os.path.realpath(path)
    try:
        with open(os.open(path + PART, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
            is_whole = fill(file)
        if is_whole:
            os.replace(path + PART, path)
        return is_whole
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path + PART)


def _was_saved(path: str, job: JobRecord) -> bool:
    """The stored end must not replace the whole log that an earlier run saved, nor another job's log pass for it."""
    if not os.path.isfile(path) or os.path.getsize(path) <= len(job.logs.encode()):
        return False
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 8 * _COMPARED_CHARACTERS, 0))
        saved = file.read().decode(errors="replace")[-_COMPARED_CHARACTERS:]
    stored = job.logs[-_COMPARED_CHARACTERS:]
    if stored and saved.endswith(stored):
        return True
    # Whoever stored the end may not have had it, or have known other secrets.
    may_differ = not stored or stored.endswith((MISSING, WITHHELD.text)) or HIDDEN in saved + stored
    return may_differ and os.path.getmtime(path) > parse_time(job.status["endTime"]) + 1
