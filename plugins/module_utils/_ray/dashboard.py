"""Ray's dashboard, reached at the head's address, through the API server's proxy, or by exec in the head."""

from __future__ import annotations

import base64
import contextlib
import json
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._common.errors import RayOpsError
from .._common.words import end_of
from .._kube.client import Client, parse_object
from .._kube.errors import ApiError, ConnectionFailed
from .._kube.exec import ExecFailed, ExecRefused, run_python
from .._kube.resources import POD, SECRET
from .._kube.transport import Transport
from .._render.python import find_python
from .nodes import RayUnreachable
from .pods import Pod, ray_container, read_pod

# Transport reports it if it is missing.
with contextlib.suppress(ImportError):
    import urllib3

_TIMEOUT = 20.0
#: What a route whose packets are dropped may cost.
_CONNECT_SECONDS = 2.5
_READ_PATIENCE = 2.0
#: Needs no token and none of Ray's other processes. Whatever Ray answers, the route works.
_PROBE_PATH = "/api/authentication_mode"
#: Answers of a gateway or a service mesh on the way, and Ray's refusals of a token.
_NOT_AN_ANSWER = (401, 403, 429, 502, 504)
_TOO_LARGE = (413, 414)

#: Takes the answer as it arrives, where the whole might not fit in memory.
Reader = Callable[[Iterable[bytes]], bytes]

#: Runs in the head, where the token is at hand in whichever form the cluster uses.
_REQUEST_SCRIPT = """
import os, urllib.error, urllib.request
def ask(method, url, content=None, token=None):
    headers = {"Content-Type": "application/json", **({"Authorization": "Bearer " + token.strip()} if token else {})}
    request = urllib.request.Request(url, content, headers, method=method)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=given["timeout"])
    except urllib.error.HTTPError as error:
        return error
    except OSError as error:
        sys.exit(str(error))
token = None
if ask("GET", given["dashboard"] + "/api/version").code == 401:
    paths = [os.environ.get("RAY_AUTH_TOKEN_PATH", ""), os.path.expanduser("~/.ray/auth_token"),
             "/var/run/secrets/ray.io/serviceaccount/token"]
    token = os.environ.get("RAY_AUTH_TOKEN") or next((open(p).read() for p in paths if os.path.isfile(p)), "")
answer = ask(given["method"], given["dashboard"] + given["path"], body or None, token)
sys.stdout.buffer.write(b"%d " % answer.code + answer.read())
"""

_ADDRESS, _PROXY, _EXEC = "the head's address", "the proxy to the dashboard", "exec in the head"
#: The proxy has no connect deadline of its own, so its first use is a small request with a short one.
_UNTRIED_PROXY = "a short try of the proxy"
#: The routes in the order in which to try them. A run, like the keeper, has one Transport.
_routes: WeakKeyDictionary[Transport, list[str]] = WeakKeyDictionary()


def use_pod_network(client: Client) -> None:
    """For the keeper, which runs beside the heads and may not exec."""
    _routes[client.transport] = [_ADDRESS, _PROXY]


class Answer(NamedTuple):
    """What Ray itself said; an error of a proxy never gets this far."""

    status: int
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class _Request(NamedTuple):
    method: str
    path: str
    body: bytes | None
    timeout: float
    read: Reader | None = None


class _RouteFailed(Exception):
    pass


class _TooLarge(_RouteFailed):
    """The route works, but not for this request."""


class _NoAnswerInHead(_RouteFailed):
    """Exec works, and Ray does not."""


class Dashboard:
    def __init__(self, client: Client, head: Pod, port: int) -> None:
        self.head = head
        self._client = client
        self._port = port
        self._token = ""

    def get_json(self, path: str) -> Any:
        answer = self.request("GET", path)
        try:
            if answer.status == 200:
                return json.loads(answer.body)
        except ValueError:
            pass
        raise RayUnreachable(
            f"the dashboard answered {answer.status} to {path.partition('?')[0]}: {end_of(answer.text, 200)}"
        )

    def request(
        self, method: str, path: str, body: bytes | None = None, timeout: float = _TIMEOUT, read: Reader | None = None
    ) -> Answer:
        """A request that fails on one route is sent again on the next, so it must be safe to repeat."""
        request, transport = _Request(method, path, body, timeout, read), self._client.transport
        pending = list(_routes.get(transport, (_UNTRIED_PROXY, _EXEC)))
        failures: dict[str, Exception] = {}
        proxy_is_silent = False
        while pending:
            route, started = pending.pop(0), time.monotonic()
            try:
                if route == _UNTRIED_PROXY:
                    route = _PROXY
                    self._probe()
                    _routes[transport] = [_PROXY, _EXEC]
                answer = self._send(route, request)
            except (_RouteFailed, ApiError, ConnectionFailed, ExecFailed) as error:
                failures[route] = error
                if route == _PROXY:
                    took = time.monotonic() - started
                    proxy_is_silent = took >= _CONNECT_SECONDS and not isinstance(error, _TooLarge)
                elif proxy_is_silent and isinstance(error, _NoAnswerInHead):
                    _routes[transport] = [_EXEC]
                elif proxy_is_silent and _is_denied(error) and transport not in _routes:
                    # With no exec to be had, a proxy that is only slow deserves its full time.
                    pending.append(_PROXY)
                continue
            if route == _EXEC and proxy_is_silent:
                _routes[transport] = [_EXEC]
            elif route == _EXEC and _routes.get(transport) == [_PROXY, _EXEC]:
                # One failure of a proxy that has worked must not cost the head a process for every later request.
                _routes[transport] = [_UNTRIED_PROXY, _EXEC]
            elif failures:
                _routes[transport] = [route, *(one for one in failures if one != route)]
            return answer
        raise _failure(request, failures)

    def _send(self, route: str, request: _Request) -> Answer:
        if route == _EXEC:
            return self._by_exec(request)
        # The token is sent only once Ray has asked for it: with authentication off, Ray refuses one.
        headers = {"X-Ray-Authorization": f"Bearer {self._token}"} if self._token else {}
        send = self._by_proxy if route == _PROXY else self._by_address
        answer = send(request, {**headers, "Content-Type": "application/json"})
        if answer.status == 401 and not self._token:
            self._token = self._read_token()
            return self._send(route, request)
        if answer.status in _NOT_AN_ANSWER + _TOO_LARGE:
            raise (_TooLarge if answer.status in _TOO_LARGE else _RouteFailed)(f"HTTP {answer.status}")
        return answer

    def _probe(self) -> None:
        status = self._by_proxy(_Request("GET", _PROBE_PATH, None, _CONNECT_SECONDS), {}).status
        if status > 500:
            raise _RouteFailed(f"HTTP {status}")

    def _by_proxy(self, request: _Request, headers: dict[str, str]) -> Answer:
        transport = self._client.transport
        response, _ = transport.send(
            request.method,
            POD.path(self._client.namespace, f"{self.head.name}:{self._port}", "proxy") + request.path,
            body=request.body,
            headers=headers,
            timeout=request.timeout,
            patience=_READ_PATIENCE if request.method == "GET" else 0,
            stream=bool(request.read),
        )
        if response.status < 300:
            return Answer(response.status, request.read(transport.pieces(response)) if request.read else response.data)
        refusal = parse_object(response.data) or {}
        if refusal.get("kind") == "Status":
            raise _RouteFailed(refusal.get("message", response.status))
        return Answer(response.status, response.data)

    def _by_address(self, request: _Request, headers: dict[str, str]) -> Answer:
        # The address of a head that has ended may be another Pod's by now, and that one must not get the token.
        found = self._client.get(POD, self.head.name)
        head = read_pod(found) if found else None
        if not head or head.uid != self.head.uid or not head.ray_running or not head.ip:
            raise _RouteFailed(f"Pod {self.head.name} does not run")
        deadlines = urllib3.Timeout(connect=_CONNECT_SECONDS, read=request.timeout)
        try:
            with urllib3.HTTPConnectionPool(head.ip, self._port, timeout=deadlines, retries=False) as pool:
                response = pool.request(
                    request.method, request.path, body=request.body, headers=headers, preload_content=False
                )
                read = request.read if request.read and response.status < 300 else b"".join
                return Answer(response.status, read(response.stream(2**18)))
        except urllib3.exceptions.HTTPError as error:
            raise _RouteFailed(str(error.__cause__ or error.__context__ or error)) from error

    def _by_exec(self, request: _Request) -> Answer:
        given = {"dashboard": f"http://127.0.0.1:{self._port}", "method": request.method, "path": request.path}
        result = run_python(
            self._client,
            self.head.name,
            self.head.ray_container,
            find_python("urllib"),
            _REQUEST_SCRIPT,
            {**given, "timeout": request.timeout},
            request.timeout + 10,
            request.body or b"",
        )
        status, _, answer = result.stdout.partition(b" ")
        if not result.succeeded or not status.isdigit():
            raise _NoAnswerInHead(f"inside the head it gave no answer: {end_of(result.stderr, 200)}")
        return Answer(int(status), answer)

    def _read_token(self) -> str:
        pod = self._client.get(POD, self.head.name)
        for variable in reversed(ray_container(pod).get("env", []) if pod else []):
            if variable["name"] != "RAY_AUTH_TOKEN":
                continue
            source = variable.get("valueFrom", {}).get("secretKeyRef")
            secret = self._client.get(SECRET, source["name"]) if source else None
            encoded = secret.get("data", {}).get(source["key"], "") if secret else ""
            token = str(variable.get("value") or base64.b64decode(encoded).decode(errors="replace")).strip()
            if token and token.isascii() and token.isprintable():
                return token
        raise _RouteFailed("the dashboard wants a token that only the head has")


def _is_denied(error: Exception | None) -> bool:
    return isinstance(error, ExecRefused) and error.is_final


def _failure(request: _Request, failures: dict[str, Exception]) -> RayOpsError:
    if isinstance(failures.get(_PROXY), _TooLarge) and _is_denied(failures.get(_EXEC)):
        return RayOpsError(
            f"A proxy in front of the API server refuses a request of {len(request.body or b'') / 1e6:.1f} MB to Ray "
            f"({failures[_PROXY]}), and {failures[_EXEC]}. Ask for the right to pods/exec, which has no such limit, "
            "or for a higher limit on that proxy."
        )
    return RayUnreachable(
        ", and ".join(
            str(error) if route == _EXEC else f"{route} failed ({error})" for route, error in failures.items()
        )
    )
