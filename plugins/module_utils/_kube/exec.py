"""Runs a command in a container, over the API server's WebSocket."""

from __future__ import annotations

import base64
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from .._common.errors import RayOpsError
from .client import Client, api_error, parse_object
from .resources import POD
from .transport import CONNECT_TIMEOUT, Transport

_STDOUT, _STDERR, _STATUS = 1, 2, 3
_STDERR_KEPT = 4000


class ExecFailed(RayOpsError):
    """The command could not be started, or did not end in time."""


class ExecRefused(ExecFailed):
    """The command certainly never started."""


@dataclass(frozen=True)
class ExecResult:
    succeeded: bool
    stdout: bytes
    stderr: str


def run_in_pod(
    client: Client,
    pod: str,
    container: str,
    command: Sequence[str],
    timeout: float,
    sink: Callable[[bytes], object] | None = None,
) -> ExecResult:
    """With a `sink`, standard output goes there as it arrives and is not kept."""
    try:
        # It comes with the kubernetes package; the keeper has neither.
        import websocket
    except ImportError as error:
        raise ExecRefused("exec needs the Python package websocket-client") from error
    query = [("container", container), ("stdout", "true"), ("stderr", "true"), *[("command", a) for a in command]]
    path = f"{POD.path(client.namespace, pod, 'exec')}?{urlencode(query)}"
    deadline = time.monotonic() + timeout
    stdout, stderr, status = bytearray(), b"", b""
    try:
        socket = websocket.create_connection(
            "ws" + client.transport.connection.host[len("http") :] + path, **_options(client.transport)
        )
        try:
            while not status:
                socket.settimeout(max(deadline - time.monotonic(), 0.001))
                opcode, frame = socket.recv_data()
                if opcode == websocket.ABNF.OPCODE_CLOSE:
                    raise ExecFailed(f"exec in Pod {pod} was cut off")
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
        raise ExecRefused(f"exec in Pod {pod} failed: {refusal.message}") from error
    except websocket.WebSocketTimeoutException as error:
        raise ExecFailed(f"exec in Pod {pod} did not end within {timeout:.0f} s") from error
    except (websocket.WebSocketException, OSError) as error:
        raise ExecFailed(f"exec in Pod {pod} failed: {error}") from error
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
