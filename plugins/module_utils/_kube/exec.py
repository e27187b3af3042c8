"""Runs a command in a container, over the API server's WebSocket."""

from __future__ import annotations

import base64
import contextlib
import json
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from .._common.errors import RayOpsError
from .._common.objects import Json
from .client import Client, api_error, parse_object
from .resources import POD
from .transport import CONNECT_TIMEOUT, PASSING_STATUSES, Transport, backoff

_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_STDERR_KEPT = 4000
_FRAME_BYTES = 2**16
#: Few, since a container that does not run also draws a 500.
_TRIES = 6
#: This version of the protocol cannot close standard input, so the first line says how much follows.
_READ_INPUT = """import json, sys
given, size = json.loads(sys.stdin.buffer.readline())
body = sys.stdin.buffer.read(size)
if len(body) < size:
    sys.exit("its input was cut off")
"""


class ExecFailed(RayOpsError):
    """The command could not be started, or did not end in time."""

    def __init__(self, message: str, *, may_pass: bool = False) -> None:
        super().__init__(message)
        #: The API server was busy, or the connection was lost.
        self.may_pass = may_pass


class ExecRefused(ExecFailed):
    """The command certainly never started."""

    def __init__(self, message: str, *, may_pass: bool = False, is_final: bool = False) -> None:
        super().__init__(message, may_pass=may_pass)
        #: No exec will be allowed, whichever the Pod.
        self.is_final = is_final


@dataclass(frozen=True)
class ExecResult:
    succeeded: bool
    stdout: bytes
    stderr: str


def run_python(
    client: Client, pod: str, container: str, python: str, script: str, given: Json, timeout: float, body: bytes = b""
) -> ExecResult:
    """The script, which must be safe to repeat, finds `given` and `body` under those names.

    `python` is shell text that sets `$python`. The two go on standard input, since a command is part of the URL,
    which gateways limit and audit logs keep.
    """
    command = ["sh", "-c", f'{python}exec "$python" -c "$0"', _READ_INPUT + script]
    stdin = json.dumps([given, len(body)]).encode() + b"\n" + body
    tries, may_have_run = 0, False
    while True:
        try:
            return run_in_pod(client, pod, container, command, timeout, stdin=stdin)
        except ExecFailed as error:
            tries, may_have_run = tries + 1, may_have_run or not isinstance(error, ExecRefused)
            if not error.may_pass or tries == _TRIES:
                if may_have_run:
                    raise ExecFailed(str(error)) from error
                raise
        time.sleep(backoff(tries))


def run_in_pod(
    client: Client,
    pod: str,
    container: str,
    command: Sequence[str],
    timeout: float,
    sink: Callable[[bytes], object] | None = None,
    stdin: bytes = b"",
) -> ExecResult:
    """With a `sink`, standard output goes there as it arrives and is not kept."""
    try:
        # It comes with the kubernetes package; the keeper has neither.
        import websocket
    except ImportError as error:
        raise ExecRefused("exec needs the Python package websocket-client", is_final=True) from error
    query = [("container", container), ("stdout", "true"), ("stderr", "true"), *[("command", a) for a in command]]
    query += [("stdin", "true")] if stdin else []
    path = f"{POD.path(client.namespace, pod, 'exec')}?{urlencode(query)}"
    deadline = time.monotonic() + timeout
    stdout, stderr, status = bytearray(), b"", b""
    try:
        socket = websocket.create_connection(
            "ws" + client.transport.connection.host[len("http") :] + path, **_options(client.transport)
        )
        try:
            # A command that ends without reading its input closes the connection, and its output says why.
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                for start in range(0, len(stdin), _FRAME_BYTES):
                    socket.settimeout(max(deadline - time.monotonic(), 0.001))
                    socket.send_binary(bytes([_STDIN]) + stdin[start : start + _FRAME_BYTES])
            while not status:
                socket.settimeout(max(deadline - time.monotonic(), 0.001))
                opcode, frame = socket.recv_data()
                if opcode == websocket.ABNF.OPCODE_CLOSE:
                    raise ExecFailed(f"exec in Pod {pod} was cut off", may_pass=True)
                if time.monotonic() > deadline:
                    raise websocket.WebSocketTimeoutException
                channel, data = frame[0] if frame else 0, frame[1:]
                if channel == _STDOUT:
                    (sink or stdout.extend)(data)
                elif channel == _STDERR:
                    stderr = (stderr + data)[-_STDERR_KEPT:]
                elif channel == _STATUS:
                    status = data
        finally:
            socket.close(timeout=0)
    except websocket.WebSocketBadStatusException as error:
        refusal = api_error(f"exec in Pod {pod}", error.status_code, error.resp_body or b"")
        raise ExecRefused(
            f"exec in Pod {pod} failed: {refusal.message}",
            # A node that cannot be reached is not back within a few tries.
            may_pass=refusal.status in PASSING_STATUSES and "error dialing backend" not in refusal.message,
            is_final=refusal.status == 403,
        ) from error
    except websocket.WebSocketTimeoutException as error:
        raise ExecFailed(f"exec in Pod {pod} did not end within {timeout:.0f} s") from error
    except (websocket.WebSocketException, OSError) as error:
        raise ExecFailed(f"exec in Pod {pod} failed: {error}", may_pass=True) from error
    outcome = parse_object(status) or {}
    succeeded = outcome.get("status") == "Success"
    return ExecResult(succeeded, bytes(stdout), stderr.decode(errors="replace").strip() or outcome.get("message", ""))


def _options(transport: Transport) -> dict[str, Any]:
    connection = transport.connection
    identity, proxy = connection.identity(False), connection.http_proxy()
    headers = [("User-Agent", transport.user_agent), *connection.headers(identity)]
    options: dict[str, Any] = {
        "timeout": CONNECT_TIMEOUT + 20,
        "header": [f"{name}: {value}" for name, value in headers],
        "subprotocols": ["v4.channel.k8s.io"],
        "suppress_origin": True,
        "redirect_limit": 0,
        "sslopt": {"context": connection.tls_context(identity), "server_hostname": connection.tls_server_name},
        # The choice of proxy is already made; keep the library from making its own.
        "http_no_proxy": ["*"],
    }
    if proxy:
        login = base64.b64decode(proxy.headers.get("Proxy-Authorization", "").partition(" ")[2]).decode()
        options.update(
            http_proxy_host=proxy.host,
            http_proxy_port=proxy.port,
            http_proxy_auth=tuple(login.split(":", 1)) if login else None,
            http_no_proxy=["none.invalid"],
        )
    return options
