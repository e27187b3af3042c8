"""Streams a job's files out of the Pod that ran its driver."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from .._common.errors import RayOpsError
from .._kube.client import Client, parse_object
from .._kube.exec import ExecFailed, run_in_pod
from .._render.pod.python import find_python
from .session_folder import FIND_IN_SESSION

MOST_BYTES, MOST_FILES = 10 * 2**30, 10_000
_SECONDS = 3600
_LONGEST_HEADER = 2**20

# It prints a line of JSON before each file's bytes, and one at the end. An image need not have tar.
_SCRIPT = r"""
import hashlib, json, sys
folder, names, own_folder, ran, patterns, most_bytes, most_files = json.loads(sys.argv[1])
if names or own_folder:
    unpacked = in_session("runtime_resources/working_dir_files") or "/nowhere"
    digest = lambda name: hashlib.sha256(re.sub("[^A-Za-z0-9]", "", name).encode()).hexdigest()
    is_it = lambda name: name == own_folder if own_folder else digest(name) in names
    folder = next((path for path in glob.glob(unpacked + "/*/") if is_it(path.split("/")[-2])), "")
if not os.path.isdir(folder):
    sys.exit("Ray no longer has the job's working folder")
since, until = (ran[0] - 0.02, ran[1] + 0.5) if ran else (0, float("inf"))
if own_folder and os.path.exists(folder[:-1] + ".began"):
    since = os.path.getctime(folder[:-1] + ".began")
os.chdir(folder)
def files_in(path):
    below = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    inside = lambda one: os.path.realpath(one).startswith(os.path.join(os.getcwd(), ""))
    found = (one for one in (path, *below) if os.path.isfile(one) and inside(one))
    return [os.path.normpath(one) for one in found if since <= os.path.getctime(one) <= until]
matched = {one: [name for path in glob.glob(one, recursive=True) for name in files_in(path)] for one in patterns}
sizes = {name: os.path.getsize(name) for names in matched.values() for name in names}
if sum(sizes.values()) > most_bytes or len(sizes) > most_files:
    sys.exit("they are %d files of %d bytes, and the limit is %d files of %d GiB in all" % (
        len(sizes), sum(sizes.values()), most_files, most_bytes / 2**30))
out = sys.stdout.buffer
for name, left in sorted(sizes.items()):
    with open(name, "rb") as file:
        out.write(json.dumps({"name": name, "size": left}).encode() + b"\n")
        while left:
            data = file.read(min(left, 2**20)) or sys.exit(name + " is still being written")
            left -= out.write(data)
out.write(json.dumps({"unmatched": [pattern for pattern in patterns if not matched[pattern]]}).encode() + b"\n")
out.flush()
"""


class Driver(NamedTuple):
    pod: str
    container: str
    #: The job's working_dir: a URI that Ray has unpacked, a folder in the image, or empty for the container's own.
    working_dir: str
    #: The name of the folder that it had to itself. Of a copy of a shared one, only what the job wrote counts.
    own_folder: str = ""
    #: When it started and ended, if it shared its folder. What was written at other times is another job's.
    ran: tuple[float, float] | None = None


def check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not _stays_below(pattern):
            raise RayOpsError(
                f"artifacts has the pattern {pattern!r}, which is not under the job's working folder. Give one such as "
                "model/*.pt, with no leading / and no .. in it."
            )


def fetch_artifacts(client: Client, driver: Driver, patterns: Sequence[str], dest: str) -> tuple[list[str], list[str]]:
    """Returns the paths written, and the patterns that match nothing."""
    source = driver.working_dir.removeprefix("local://")
    where = ["", _unpacked_names(source)] if "://" in source else [source or ".", []]
    given = json.dumps([*where, driver.own_folder, driver.ran, patterns, MOST_BYTES, MOST_FILES])
    python = find_python("tarfile") + 'exec "$python" -I -S -c "$0" "$@"'
    try:
        with contextlib.closing(Receiver(Path(dest))) as receiver:
            command = ["sh", "-c", python, FIND_IN_SESSION + _SCRIPT, given]
            result = run_in_pod(client, driver.pod, driver.container, command, _SECONDS, receiver.feed)
            if not result.succeeded or receiver.unmatched is None:
                raise ExecFailed(result.stderr.rpartition("\n")[2] or "the transfer was cut off")
    except ExecFailed as error:
        raise RayOpsError(
            f"Cannot fetch the artifacts from Pod {driver.pod}: {error}. Nothing was cleaned up. Correct that and run "
            "again, or leave artifacts out."
        ) from error
    return receiver.written, receiver.unmatched


def _unpacked_names(uri: str) -> list[str]:
    """What a URI's folder is called before Ray 2.57 and from then on.

    Each is a digest of the name's letters and digits, since a URI may hold a credential and audit logs keep commands.
    """
    plain = re.sub(r"^gcs://|\.(zip|tar\.gz|tgz)$", "", re.split("[?#]", uri)[0])
    hashed = uri.partition(":")[0] + hashlib.sha1(uri.encode(), usedforsecurity=False).hexdigest()
    return [hashlib.sha256(re.sub("[^A-Za-z0-9]", "", name).encode()).hexdigest() for name in (plain, hashed)]


class Receiver:
    """Trusts nothing that the Pod prints. A file gets its name only once it is whole."""

    def __init__(self, dest: Path) -> None:
        self.written: list[str] = []
        self.unmatched: list[str] | None = None
        self._dest = dest.resolve()
        self._header = b""
        self._file: IO[bytes] | None = None
        self._path = self._dest
        self._left = self._total = 0

    def feed(self, data: bytes) -> None:
        try:
            while data:
                data = self._take_content(self._file, data) if self._file else self._take_header(data)
        except (OSError, ValueError) as error:
            raise ExecFailed(f"cannot write {self._path}: {getattr(error, 'strerror', error)}") from error

    def close(self) -> None:
        if self._file:
            self._file.close()
            os.unlink(self._file.name)

    def _take_header(self, data: bytes) -> bytes:
        line, is_whole, rest = data.partition(b"\n")
        self._header += line
        if len(self._header) > _LONGEST_HEADER:
            raise ExecFailed("the Pod sent more than was asked for")
        if not is_whole:
            return b""
        header, self._header = parse_object(self._header) or {}, b""
        if isinstance(header.get("unmatched"), list):
            self.unmatched = list(map(str, header["unmatched"]))
            return b""
        return self._take_content(self._open(header.get("name"), header.get("size")), rest)

    def _open(self, name: object, size: object) -> IO[bytes]:
        if not isinstance(name, str) or not isinstance(size, int) or size < 0:
            raise ExecFailed("the Pod sent something other than files")
        self._path, self._left, self._total = self._dest / name, size, self._total + size
        if self._total > MOST_BYTES or len(self.written) == MOST_FILES:
            raise ExecFailed("the Pod sent more than was asked for")
        # The destination may already hold a link that leads out of it.
        if not _stays_below(name) or not self._path.parent.resolve().is_relative_to(self._dest):
            raise ExecFailed(f"the file {name!r} would be written outside artifacts_dest")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.NamedTemporaryFile(dir=self._path.parent, prefix=".part-", delete=False)  # noqa: SIM115
        return self._file

    def _take_content(self, file: IO[bytes], data: bytes) -> bytes:
        taken = file.write(data[: self._left])
        self._left -= taken
        if not self._left:
            file.close()
            os.replace(file.name, self._path)
            self._file = None
            self.written.append(str(self._path))
        return data[taken:]


def _stays_below(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(name.strip()) and not path.is_absolute() and ".." not in path.parts
