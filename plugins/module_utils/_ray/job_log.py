"""A job's log file, read from an offset.

The job API would read the whole file into the head's memory on each call, and fails on one that is not UTF-8. The
agent on the driver's node serves ranges of it. Where that agent cannot be reached, the dashboard's log API streams it.
"""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, urlencode

from .._common.objects import Json
from .dashboard import Dashboard, Reader
from .nodes import RayUnreachable

_PIECE_BYTES = 4 * 2**20
_CONTENT_RANGE = re.compile(r"bytes (?:\*|\d+-\d+)/(\d+)")
_STREAM_SECONDS = 3600
#: A stream has the whole file, so it is asked for less often as the file grows.
_STREAMED_BYTES_A_SECOND = 200_000
#: Older versions answer 200 whatever happens, and end the stream with this and their error.
_STREAM_FAILED, _LONGEST_ERROR = b"[get_logs] Fetch log error: ", 4096


class Piece(NamedTuple):
    start: int
    data: bytes
    #: Of the whole file.
    size: int


class LogFile:
    def __init__(self, dashboard: Dashboard, agent: Dashboard | None, report: Json) -> None:
        """`report` is of a job whose driver has started."""
        self._dashboard = dashboard
        self._agent = agent
        self._node = report["driver_node_id"]
        self._name = f"job-driver-{report['submission_id']}.log"
        self._agent_has_answered = False
        self._streamed_at = -math.inf

    def without_streaming(self) -> LogFile:
        """For a look that is not worth the whole file."""
        self._streamed_at = math.inf
        return self

    def since(self, offset: int, most: int, *, has_ended: bool) -> Piece | None:
        """The last `most` bytes of what follows `offset`. None if Ray does not give them now."""
        try:
            piece = self._range(offset, most)
            return self._range(piece.size - most, most) if piece.size > offset + most else piece
        except RayUnreachable:
            is_due = time.monotonic() - self._streamed_at > offset / _STREAMED_BYTES_A_SECOND
            if not has_ended and (self._agent_has_answered or not is_due):
                return None
        self._streamed_at, end = time.monotonic(), _End(most)
        if not self._stream(end.read):
            return None
        start = max(offset, end.size - len(end.data))
        return Piece(start, end.data[start - end.size + len(end.data) :], end.size)

    def copy(self, offset: int, write: Callable[[Iterable[bytes]], None]) -> bool:
        """Whether `write` got all that follows `offset`. It may be called again, to start over."""

        def read(pieces: Iterable[bytes]) -> bytes:
            write(_without_first(offset, pieces))
            return b""

        size = None
        with contextlib.suppress(RayUnreachable):
            size = self._range(offset, 1).size
        if size is None:
            return self._stream(read)
        write(self._range(at, min(_PIECE_BYTES, size - at)).data for at in range(offset, size, _PIECE_BYTES))
        return True

    def _range(self, start: int, count: int) -> Piece:
        if not self._agent:
            raise RayUnreachable("the driver's node has gone")
        path, wanted = f"/logs/{quote(self._name, safe='')}", f"{start}-{start + count - 1}"
        answer = self._agent.request("GET", path, read=_End(count).read, byte_range=wanted)
        size = _CONTENT_RANGE.fullmatch(answer.content_range)
        if not size:
            raise RayUnreachable(f"Ray's agent did not give the job's log (HTTP {answer.status})")
        self._agent_has_answered = True
        return Piece(start, answer.body if answer.status == 206 else b"", int(size[1]))

    def _stream(self, read: Reader) -> bool:
        end = b""

        def noting_the_end(pieces: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal end
            end = b""
            for piece in pieces:
                end = (end + piece)[-_LONGEST_ERROR:]
                yield piece

        # Older versions put a mark before each chunk, unless the format is text.
        query = {"node_id": self._node, "filename": self._name, "lines": -1, "format": "text"}
        path = f"/api/v0/logs/file?{urlencode({**query, 'timeout': _STREAM_SECONDS})}"
        answer = self._dashboard.request("GET", path, read=lambda pieces: read(noting_the_end(pieces)))
        return answer.status == 200 and _STREAM_FAILED not in end


class _End:
    """Keeps the end of an answer, however long that is."""

    def __init__(self, most: int) -> None:
        self.data, self.size = b"", 0
        self._most = most

    def read(self, pieces: Iterable[bytes]) -> bytes:
        kept, self.size = bytearray(), 0
        for piece in pieces:
            kept += piece
            del kept[: -self._most]
            self.size += len(piece)
        self.data = bytes(kept)
        return self.data


def _without_first(count: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[count:]
        count = max(count - len(piece), 0)
