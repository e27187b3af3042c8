"""The end of an attempt's log, with secrets hidden, as it grows."""

from __future__ import annotations

from typing import NamedTuple

from ..._diagnose.pod_secrets import PodSecrets
from ..._diagnose.text_hider import REACH, TextHider
from ..._ray.job_log import LogFile

BYTES_KEPT = 256 * 1024
MISSING = "(Ray could not give the end of this log.)\n"


class LogEnd(NamedTuple):
    text: str = ""
    #: Whether the log has more than this.
    is_cut: bool = False


WITHHELD = LogEnd("(The keeper stored no log, since it cannot read a secret that the log could show.)\n", is_cut=True)


class LogTail:
    """Its cost follows what is new, and is bounded: of much that is new, only the end is read."""

    def __init__(self, secrets: PodSecrets, offset: int, kept: int = BYTES_KEPT) -> None:
        self._kept = kept
        self.end = LogEnd()
        self.has_ended = False
        self._secrets = secrets
        self._hider = TextHider(secrets)
        self._offset = offset
        self._unseen = ""

    def catch_up(self, file: LogFile, *, has_ended: bool) -> None:
        if self.has_ended:
            return
        piece = file.since(self._offset, self._kept + REACH, has_ended=has_ended)
        self.has_ended = has_ended
        if not piece:
            if has_ended:
                self._add(("\n" if self.end.text.rpartition("\n")[2] else "") + MISSING)
                self.end = self.end._replace(is_cut=True)
            return
        data = piece.data
        if piece.start > self._offset:
            skipped = data.find(b"\n", REACH, 2 * REACH) + 1 or REACH
            self._unseen += f"\n({piece.start + skipped - self._offset:,} bytes are left out here)\n"
            self._hider, self.end, data = TextHider(self._secrets, data[:skipped]), LogEnd(is_cut=True), data[skipped:]
        self._offset = piece.start + len(piece.data)
        self._add(self._hider.feed(data, is_last=has_ended))

    def take_unseen(self) -> str:
        unseen, self._unseen = self._unseen, ""
        return unseen

    def _add(self, hidden: str) -> None:
        if not hidden:
            return
        text = hidden.encode(errors="surrogateescape").decode(errors="replace")
        self._unseen = (self._unseen + text)[-2 * BYTES_KEPT :]
        whole = (self.end.text + text).encode()
        kept = whole[-self._kept :].decode(errors="ignore")
        is_cut = len(whole) > self._kept
        if is_cut:
            kept = kept[kept.find("\n", 0, REACH) + 1 :]
        self.end = LogEnd(kept, self.end.is_cut or is_cut or text != hidden)
