"""Reads the end of a container's log, within a size and a time."""

from __future__ import annotations

import time
from urllib.parse import urlencode

from .._common.errors import RayOpsError
from .._kube.client import Client, api_error
from .._kube.resources import POD

MOST_BYTES = 4 * 2**20
_MOST_CHARACTERS = 1500


def read_log_end(client: Client, pod: str, container: str, *, previous: bool, lines: int, seconds: float = 20) -> str:
    """Starts at a whole line, since half a secret would not be recognised."""
    # The server's own limitBytes would drop the end, which is the part that matters.
    query = urlencode({"container": container, "previous": str(previous).lower(), "tailLines": lines})
    path, what = f"{POD.path(client.namespace, pod, 'log')}?{query}", f"read the log of {container} in Pod {pod}"
    deadline, kept, is_cut = time.monotonic() + seconds, bytearray(), False
    response, _ = client.transport.send("GET", path, timeout=seconds, patience=0, stream=True)
    try:
        if response.status != 200:
            raise RayOpsError(f"Cannot {what}: {api_error(what, response.status, response.data).message}")
        for chunk in response.stream(2**16):
            kept += chunk
            is_cut = is_cut or len(kept) > MOST_BYTES
            del kept[:-MOST_BYTES]
            if time.monotonic() > deadline:
                raise RayOpsError(f"Cannot {what} within {seconds:.0f} s")
    except RayOpsError:
        response.close()
        raise
    except Exception as error:
        raise RayOpsError(f"Cannot {what}: {error}") from error
    finally:
        response.release_conn()
    text = kept.decode(errors="replace")
    if text.startswith("unable to retrieve container logs"):
        raise RayOpsError(f"Cannot {what}: the node no longer has it")
    return "(earlier lines left out)\n" + text.partition("\n")[2] if is_cut else text


def last_lines(log: str, count: int) -> list[str]:
    """Whole lines only, as a module scrubs its message once more for the manifest's secrets."""
    lines = [line.rstrip() for line in log.splitlines() if line.strip()][-count:]
    lines = [line if len(line) <= _MOST_CHARACTERS else "(a long line)" for line in lines]
    while sum(map(len, lines)) > _MOST_CHARACTERS:
        del lines[0]
    return lines
