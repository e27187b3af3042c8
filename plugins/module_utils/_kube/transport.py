"""HTTP to the API server: deadlines on every request, bounded and jittered retries."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._common.clock import ServerClock
from .._common.errors import RayOpsError
from .connection import Connection, Identity
from .errors import ConnectionFailed
from .parallel import MAX_PARALLEL

try:
    import urllib3
except ImportError:
    HAS_URLLIB3 = False
else:
    HAS_URLLIB3 = True

USER_AGENT = "rayops.k8s"
CONNECT_TIMEOUT = 10.0
READ_TIMEOUT = 35.0  # above the 30 s that an admission webhook may take
#: Seconds for which a request is tried again; long enough for an API server to restart.
PATIENCE = 60.0
#: A server that has never answered is more likely misnamed than restarting.
FIRST_CONTACT_PATIENCE = 3.0
#: A server that has just come back refuses everyone until it has read its accounts and roles.
_STARTING_SECONDS = 10.0
PASSING_STATUSES = frozenset({429, 500, 502, 503, 504})


def backoff(tries: int) -> float:
    return random.uniform(0.5, 1.0) * min(0.05 * 2.0 ** min(tries, 10), 3.0)


class Transport:
    def __init__(self, connection: Connection, user_agent: str = USER_AGENT) -> None:
        if not HAS_URLLIB3:
            raise RayOpsError("The Python package urllib3 is missing. Run: pip install urllib3")
        self.connection = connection
        self.user_agent = user_agent
        self._pools: dict[bytes, urllib3.PoolManager] = {}
        self._making_pool = threading.Lock()
        self._answered = False
        self._starting_until = 0.0
        self.clock = ServerClock()

    def send(
        self,
        method: str,
        path: str,
        *,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 0,
        patience: float = PATIENCE,
        stream: bool = False,
        before_try: Callable[[], None] | None = None,
    ) -> tuple[urllib3.BaseHTTPResponse, bool]:
        """Returns the answer, and whether it took more than one try.

        Every write is safe to repeat: creates name their object, the others carry a precondition.
        """
        started, tries = time.monotonic(), 0
        while True:
            if before_try:
                before_try()
            tries += 1
            pause = backoff(tries)
            identity = self.connection.identity(False)
            try:
                response = self._once(identity, method, path, body, headers or {}, timeout or READ_TIMEOUT, stream)
            except urllib3.exceptions.HTTPError as error:
                if isinstance(error, urllib3.exceptions.NewConnectionError):
                    self._starting_until = time.monotonic() + _STARTING_SECONDS
                limit = patience if self._answered else min(patience, FIRST_CONTACT_PATIENCE)
                if _is_certificate_error(error) or time.monotonic() - started + pause > limit:
                    raise self._failure(error) from error
            else:
                self._answered = True
                if "/proxy/" not in path:
                    self.clock.set(response.headers.get("Date"))
                asked = response.headers.get("Retry-After", "")
                pause += int(asked) if asked.isdigit() else 0
                # A 401 through the proxy is Ray's own.
                renewed = (
                    response.status == 401
                    and tries <= 2
                    and "/proxy/" not in path
                    and self.connection.identity(True) != identity
                )
                too_early = response.status in (401, 403) and time.monotonic() < self._starting_until
                if not (renewed or too_early or _is_passing(response)) or time.monotonic() - started + pause > patience:
                    return response, tries > 1
                response.drain_conn()
            time.sleep(pause)

    def pieces(self, response: urllib3.BaseHTTPResponse) -> Iterator[bytes]:
        """The body of an answer that was asked for as a stream."""
        try:
            yield from response.stream(2**18)
        except urllib3.exceptions.HTTPError as error:
            raise self._failure(error) from error
        finally:
            response.release_conn()

    def _once(
        self,
        identity: Identity,
        method: str,
        path: str,
        body: bytes | None,
        extra: Mapping[str, str],
        timeout: float,
        stream: bool,
    ) -> urllib3.BaseHTTPResponse:
        # A header may repeat. urllib3 1.26, which the keeper may meet, offers that class only through a response.
        headers = urllib3.HTTPResponse(headers={"User-Agent": self.user_agent, **extra}).headers
        for name, value in self.connection.headers(identity):
            headers.add(name, value)
        with self._making_pool:
            # A client certificate belongs to a connection, so a new one needs new connections.
            if identity.pem not in self._pools:
                self._pools = {identity.pem: _pool(self.connection, identity)}
            pool = self._pools[identity.pem]
        return pool.request(
            method,
            self.connection.host + path,
            body=body,
            headers=headers,
            timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=timeout),
            retries=False,
            redirect=False,
            preload_content=not stream,
        )

    def _failure(self, error: Exception) -> ConnectionFailed:
        host = self.connection.host
        if _is_certificate_error(error):
            step = "Set ca_cert to its CA." if "verify failed" in str(error) else "Check the client certificate."
            return ConnectionFailed(f"TLS with the API server at {host} failed: {error}. {step}")
        if isinstance(error, urllib3.exceptions.ProxyError):
            return ConnectionFailed(
                f"Cannot reach {host} through the proxy: {error.args[-1]}. Check proxy and no_proxy."
            )
        cause = error.__cause__ or error.__context__ or error
        return ConnectionFailed(f"Cannot reach the API server at {host}: {cause}. Check the address and the network.")


def _is_certificate_error(error: Exception) -> bool:
    return "certificate" in str(error).lower()


def _is_passing(response: urllib3.BaseHTTPResponse) -> bool:
    # A webhook may refuse with any code, 500 included; a refusal is final.
    return response.status in PASSING_STATUSES and b"denied the request" not in response.data


def _pool(connection: Connection, identity: Identity) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": MAX_PARALLEL + 2}
    if connection.host.startswith("https"):
        options["ssl_context"] = connection.tls_context(identity)
        # urllib3 then checks the name itself. Its 1.26 gives ssl no name for an IP address, which ssl would refuse.
        options["ssl_context"].check_hostname = False
        options["cert_reqs"] = "CERT_REQUIRED" if connection.verify else "CERT_NONE"
        if connection.tls_server_name:
            options["server_hostname"] = connection.tls_server_name
    proxy = connection.http_proxy()
    if not proxy:
        return urllib3.PoolManager(**options)
    address = urllib3.util.Url(proxy.scheme, None, f"[{proxy.host}]" if ":" in proxy.host else proxy.host, proxy.port)
    return urllib3.ProxyManager(address.url, proxy_headers=proxy.headers, **options)
