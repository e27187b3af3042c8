"""A .tar.gz that only its owner can read, and that appears whole or not at all."""

from __future__ import annotations

import contextlib
import io
import os
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path


class WriteFailed(Exception):
    """Not an OSError, which code that reads from the network would take for its own."""


class Archive:
    def __init__(self, tar: tarfile.TarFile, folder: str) -> None:
        #: Bytes added so far, before compression.
        self.size = 0
        self._tar = tar
        self._folder = folder
        self._lock = threading.Lock()

    def add(self, name: str, text: str) -> None:
        data = text.encode(errors="replace")
        member = tarfile.TarInfo(f"{self._folder}/{name}")
        member.size, member.mode, member.mtime = len(data), 0o600, int(time.time())
        with self._lock:
            try:
                self._tar.addfile(member, io.BytesIO(data))
            except OSError as error:
                raise WriteFailed(error.strerror) from error
            self.size += len(data)


@contextlib.contextmanager
def new_archive(path: Path, folder: str) -> Iterator[Archive]:
    """Everything in it unpacks into `folder`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".rayops-", suffix=".partial")
        try:
            with open(descriptor, "wb") as file, tarfile.open(fileobj=file, mode="w:gz", compresslevel=4) as tar:
                yield Archive(tar, folder)
            os.replace(partial, path)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise WriteFailed(error.strerror) from error
