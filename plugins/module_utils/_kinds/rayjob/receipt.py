"""Tells whether a folder holds the very files that were fetched from a job, once the job's own are gone."""

from __future__ import annotations

import base64
import glob
import hashlib
import os
from collections.abc import Iterable, Sequence

_FORMAT = "1:"
#: Of each file's mark. The most files that a job may have then take 80 kB of its record.
_MARK_CHARACTERS = 8


def receipt_for(dest: str, paths: Iterable[str]) -> str:
    return _FORMAT + "".join(sorted(_mark(dest, path) for path in paths))


def holds_all(dest: str, patterns: Sequence[str], receipt: str) -> bool:
    if not receipt.startswith(_FORMAT):
        return False
    wanted = {receipt[at : at + _MARK_CHARACTERS] for at in range(len(_FORMAT), len(receipt), _MARK_CHARACTERS)}
    root = glob.escape(os.path.realpath(dest))
    matched = {path for one in patterns if wanted for path in glob.glob(f"{root}/{one}", recursive=True)}
    below = {os.path.join(top, name) for path in matched for top, _, names in os.walk(path) for name in names}
    return wanted <= {
        _mark(dest, path) for path in matched | below if os.path.isfile(path) and os.access(path, os.R_OK)
    }


def _mark(dest: str, path: str) -> str:
    digest = hashlib.sha256(os.fsencode(os.path.relpath(path, os.path.realpath(dest))) + b"\0")
    with open(path, "rb") as file:
        while data := file.read(2**20):
            digest.update(data)
    return base64.b64encode(digest.digest()).decode()[:_MARK_CHARACTERS]
