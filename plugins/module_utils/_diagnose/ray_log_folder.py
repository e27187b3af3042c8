"""Reads Ray's log folder out of a running container."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from .._kube.client import Client, parse_object
from .._kube.exec import ExecFailed, run_in_pod
from .._ray.session_folder import FIND_IN_SESSION
from .._render.pod.python import find_python

MOST_FILE_BYTES = 2 * 2**20
MOST_FOLDER_BYTES = 24 * 2**20
MOST_FILES = 2000
#: JSON may spend six characters on a byte.
_LONGEST_ENTRY = 6 * MOST_FILE_BYTES + 2**16

# Not tar, which cannot take just the end of a file. It prints a line of JSON for each file, Ray's own first.
_SCRIPT = r"""
import json, os, sys
most_file, room, most_files = map(int, sys.argv[1:4])
root = in_session("logs", sys.argv[4:])
if not root:
    sys.exit("Ray has made no log folder here")
found, left_out = [], 0
for folder, _, names in os.walk(root):
    for path in (os.path.join(folder, name) for name in names):
        try:
            if os.path.isfile(path) and not os.path.islink(path) and os.path.getsize(path):
                found.append(("worker-" in os.path.basename(path), -os.path.getmtime(path), path))
        except OSError:
            left_out += 1
for count, (_, _, path) in enumerate(sorted(found)):
    if room <= 0 or count >= most_files:
        left_out += len(found) - count
        break
    try:
        with open(path, "rb") as file:
            start = file.seek(max(0, os.path.getsize(path) - most_file))
            data = file.read(most_file)
    except OSError:
        data = b"\0"
    if b"\0" in data[:1024]:
        left_out += 1
        continue
    room -= len(data)
    data = b"(earlier lines left out)\n" + data.partition(b"\n")[2] if start else data
    print(json.dumps({"name": os.path.relpath(path, root), "text": data.decode(errors="replace")}))
if left_out:
    sys.exit("left out %d files that are binary, unreadable or beyond the limits" % left_out)
"""


def read_log_folder(
    client: Client, pod: str, container: str, temp_dirs: Sequence[str], timeout: float, take: Callable[[str, str], None]
) -> None:
    """Calls `take` with each file's safe name and text as it arrives. Raises ExecFailed unless that was all."""
    limits = map(str, (MOST_FILE_BYTES, MOST_FOLDER_BYTES, MOST_FILES))
    python = find_python("tarfile") + 'exec "$python" -I -S -c "$0" "$@"'
    command = ["sh", "-c", python, FIND_IN_SESSION + _SCRIPT, *limits, *temp_dirs]
    result = run_in_pod(client, pod, container, command, timeout, _Entries(take).feed)
    if not result.succeeded:
        raise ExecFailed(result.stderr.rpartition("\n")[2])


def safe_name(name: str) -> str:
    """A relative path that stays below its folder on any system, whatever the Pod called the file."""
    parts = [re.sub(r"[^A-Za-z0-9_.+=@-]", "_", part)[:200] for part in name.split("/") if part.strip(".")]
    return "/".join(parts[-8:]) or "unnamed"


class _Entries:
    """Holds the limits again, as a Pod can print anything."""

    def __init__(self, take: Callable[[str, str], None]) -> None:
        self._take = take
        self._pending = bytearray()
        self._files = 0
        self._size = 0

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            entry = parse_object(bytes(self._pending + end)) or {}
            self._pending.clear()
            name, text = entry.get("name"), entry.get("text")
            if isinstance(name, str) and isinstance(text, str):
                self._files, self._size = self._files + 1, self._size + len(text)
                self._check_limits()
                self._take(safe_name(name), text)
        self._pending += rest
        self._check_limits()

    def _check_limits(self) -> None:
        too_large = self._size > MOST_FOLDER_BYTES + 2 * MOST_FILE_BYTES or len(self._pending) > _LONGEST_ENTRY
        if too_large or self._files > MOST_FILES:
            raise ExecFailed("the Pod sent more than was asked for")
