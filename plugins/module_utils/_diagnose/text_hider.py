"""Hides secrets in text that arrives in pieces, wherever the pieces are cut."""

from __future__ import annotations

import codecs

from .._common.scrubber import hide_spans
from .pod_secrets import PodSecrets

#: How far a secret may reach to either side of a cut.
REACH = 2**15


class TextHider:
    """Bytes that are not UTF-8 pass through as surrogates."""

    def __init__(self, secrets: PodSecrets, before: bytes = b"") -> None:
        """`before` is only searched, for a secret that begins in it."""
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._before = self._decoder.decode(before)
        self._held = ""

    def feed(self, data: bytes, *, is_last: bool = False) -> str:
        """Returns as much as nothing that follows can turn into a secret."""
        if not (data or is_last):
            return ""
        start, text = len(self._before), self._before + self._held + self._decoder.decode(data, is_last)
        end = len(text) if is_last else max(start, self._safe_end(text))
        spans = [span for span in self._secrets.spans(text) if span[0] < end and span[1] > start] if end > start else []
        self._before, self._held = text[max(end - REACH, 0) : end], text[end:]
        return hide_spans(text[start:end], ((max(first - start, 0), last - start) for first, last in spans))

    def _safe_end(self, text: str) -> int:
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        end -= max((len(lines) for lines in self._secrets.beginnings if text.endswith(lines, 0, end)), default=0)
        return end if len(text) - end < 2 * REACH else len(text) - REACH
