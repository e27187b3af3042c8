"""The control node's side of ray_apply, whose `src` is a list of files, folders and pipes."""

from __future__ import annotations

import os
import select
import stat
from typing import Any

from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ..module_utils._manifest.limits import MAX_BYTES
from ..module_utils._manifest.parse import decode
from ._source import locate_folder

_STDIN_SECONDS = 120


def with_sources(given: Json, loader: Any, folders: list[str]) -> Json:
    """The arguments with the paths as the control node finds them, and standard input as the `definition`."""
    src, arguments = given.get("src") or [], dict(given)
    paths = [str(path).strip() for path in (src if isinstance(src, list) else str(src).split(","))]
    if "-" in paths:
        if given.get("definition"):
            raise RayOpsError("src has -, for standard input, and definition is given too. Leave one out.")
        arguments["definition"] = decode(_standard_input())
    found = [locate_folder(loader, folders, path) for path in paths if path not in ("", "-")]
    return {**arguments, "src": found} if paths else arguments


def _standard_input() -> bytes:
    """The playbook's own, since Ansible closes its workers'."""
    try:
        source = os.open(f"/proc/{os.getppid()}/fd/0", os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise RayOpsError(
            f"Cannot read standard input for src: {error.strerror}. Save the manifests in a file, and give that."
        ) from error
    with open(source, "rb", buffering=0) as stream:
        content = b""
        if stat.S_ISCHR(os.fstat(source).st_mode):
            raise RayOpsError("src is -, and nothing is piped to the playbook. Pipe the manifests to it.")
        # A pipe that is opened after its writer has gone never says that it is ready, so it is tried first.
        while (piece := stream.read(2**16)) != b"" and len(content) <= MAX_BYTES:
            if piece is None and not select.select([source], [], [], _STDIN_SECONDS)[0]:
                raise RayOpsError(f"Standard input has been silent for {_STDIN_SECONDS} s. Check what writes to it.")
            content += piece or b""
    return content
