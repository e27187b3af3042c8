"""Ray's dashboard and its agents, reached at a Pod's address, by the API server's proxy, or by exec in the head."""

from __future__ import annotations

import base64
import contextlib
import copy
import json
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from .._common.errors import RayOpsError
from .._common.words import end_of
from .._kube.client import Client, parse_object
from .._kube.errors import ApiError, ConnectionFailed
from .._kube.exec import ExecFailed, ExecRefused, run_python
from .._kube.resources import POD, SECRET
from .._kube.transport import Transport
from .._render.pod.python import find_python
from .nodes import RayUnreachable
from .pod_network import PodNetwork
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
import os, shutil, urllib.error, urllib.request
def ask(method, url, content=None, token=None):
    headers = {"Content-Type": "application/json", **({"Authorization": "Bearer " + token.strip()} if token else {})}
    request = urllib.request.Request(url, content, {**headers, **given["headers"]}, method=method)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=given["timeout"])
    except urllib.error.HTTPError as error:
        return error
    except OSError as error:
        sys.exit(str(error))
token = None
if given["dashboard"] and ask("GET", given["dashboard"] + "/api/version").code == 401:
    paths = [os.environ.get("RAY_AUTH_TOKEN_PATH", ""), os.path.expanduser("~/.ray/auth_token"),
             "/var/run/secrets/ray.io/serviceaccount/token"]
    token = os.environ.get("RAY_AUTH_TOKEN") or next((open(p).read() for p in paths if os.path.isfile(p)), "")
answer = ask(given["method"], given["url"], body or None, token)
sys.stdout.buffer.write(("%d %s\\n" % (answer.code, answer.headers.get("Content-Range", ""))).encode())
shutil.copyfileobj(answer, sys.stdout.buffer)
"""

_ADDRESS, _PROXY, _EXEC = "the head's address", "the proxy to the dashboard", "exec in the head"
#: The proxy has no connect deadline of its own, so its first use is a small request with a short one.
_UNTRIED_PROXY = "a short try of the proxy"
#: The routes in the order in which to try them. A run, like the keeper, has one Transport.
_routes: WeakKeyDictionary[Transport, list[str]] = WeakKeyDictionary()
_networks: WeakKeyDictionary[Transport, PodNetwork] = WeakKeyDictionary()


def use_pod_network(client: Client, find_pod: Callable[[str], Pod | None]) -> PodNetwork:
    """For the keeper, which runs beside the heads and may not exec. `find_pod` looks a UID up in its cache."""
    _routes[client.transport] = [_ADDRESS, _PROXY]
    return _networks.setdefault(client.transport, PodNetwork(find_pod))


class Answer(NamedTuple):
    """What Ray itself said; an error of a proxy never gets this far."""

    status: int
    body: bytes
    content_range: str = ""

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class _Request(NamedTuple):
    method: str
    path: str
    body: bytes | None
    timeout: float
    read: Reader | None = None
    byte_range: str = ""

    @property
    def headers(self) -> dict[str, str]:
        return {"Range": f"bytes={self.byte_range}"} if self.byte_range else {}


class _RouteFailed(Exception):
    pass


class _TooLarge(_RouteFailed):
    """The route works, but not for this request."""


class _NoAnswerInHead(_RouteFailed):
    """Exec works, and Ray does not."""


class Dashboard:
    def __init__(self, client: Client, head: Pod, port: int) -> None:
        self.head = head
        self.client = client
        self._token = ""
        self._routes = _routes
        #: Who is asked, and its URL as the head would write it.
        self._pod, self._port, self._url = head, port, f"http://127.0.0.1:{port}"
        #: The first is empty where it is not Ray that answers.
        self._dashboard_url, self._probe_path = self._url, _PROBE_PATH

    def agent(self, pod: Pod, url: str) -> Dashboard:
        """A node's agent, which takes the same token. A firewall may treat its port differently."""
        agent, transport = copy.copy(self), self.client.transport
        agent._pod, agent._port, agent._url, agent._probe_path = pod, urlsplit(url).port or 80, url, "/"
        known = self._routes.get(transport, [])
        agent._routes = WeakKeyDictionary({transport: known} if _ADDRESS in known or known == [_EXEC] else {})
        return agent

    def application(self, port: int) -> Dashboard:
        """Serve's proxy on the head. Every status is an answer, and the user's code never gets the token."""
        proxy = self.agent(self.head, f"http://127.0.0.1:{port}")
        proxy._token, proxy._dashboard_url, proxy._probe_path = "", "", "/-/healthz"
        return proxy

    @property
    def has_exec(self) -> bool:
        return self.client.transport not in _networks

    def get_json(self, path: str, timeout: float = _TIMEOUT) -> Any:
        answer = self.request("GET", path, timeout=timeout)
        try:
            if answer.status == 200:
                return json.loads(answer.body)
        except ValueError:
            pass
        raise RayUnreachable(
            f"the dashboard answered {answer.status} to {path.partition('?')[0]}: {end_of(answer.text, 200)}"
        )

    def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        timeout: float = _TIMEOUT,
        read: Reader | None = None,
        byte_range: str = "",
    ) -> Answer:
        """A request that fails on one route is sent again on the next, so it must be safe to repeat."""
        network = _networks.get(self.client.transport)
        with network.turn(self._pod, self._port) if network else contextlib.nullcontext():
            return self._by_any_route(_Request(method, path, body, timeout, read, byte_range))

    def _by_any_route(self, request: _Request) -> Answer:
        transport = self.client.transport
        pending = list(self._routes.get(transport, (_UNTRIED_PROXY, _EXEC)))
        failures: dict[str, Exception] = {}
        proxy_is_silent = False
        while pending:
            route, started = pending.pop(0), time.monotonic()
            try:
                if route == _UNTRIED_PROXY:
                    route = _PROXY
                    self._probe()
                    self._routes[transport] = [_PROXY, _EXEC]
                answer = self._send(route, request)
            except (_RouteFailed, ApiError, ConnectionFailed, ExecFailed) as error:
                failures[route] = error
                if route == _PROXY:
                    took = time.monotonic() - started
                    proxy_is_silent = took >= _CONNECT_SECONDS and not isinstance(error, _TooLarge)
                elif proxy_is_silent and isinstance(error, _NoAnswerInHead):
                    self._routes[transport] = [_EXEC]
                elif proxy_is_silent and _is_denied(error) and transport not in self._routes:
                    # With no exec to be had, a proxy that is only slow deserves its full time.
                    pending.append(_PROXY)
                continue
            if route == _EXEC and proxy_is_silent:
                self._routes[transport] = [_EXEC]
            elif route == _EXEC and self._routes.get(transport) == [_PROXY, _EXEC]:
                # One failure of a proxy that has worked must not cost the head a process for every later request.
                self._routes[transport] = [_UNTRIED_PROXY, _EXEC]
            elif failures:
                self._routes[transport] = [route, *(one for one in failures if one != route)]
            return answer
        raise _failure(request, failures)

    def _send(self, route: str, request: _Request) -> Answer:
        if route == _EXEC:
            return self._by_exec(request)
        # The token is sent only once Ray has asked for it: with authentication off, Ray refuses one.
        headers = {"X-Ray-Authorization": f"Bearer {self._token}"} if self._token else {}
        send = self._by_proxy if route == _PROXY else self._by_address
        answer = send(request, {**headers, **request.headers, "Content-Type": "application/json"})
        if not self._dashboard_url:
            return answer
        if answer.status == 401 and not self._token:
            self._token = self._read_token()
            return self._send(route, request)
        if answer.status in _NOT_AN_ANSWER + _TOO_LARGE:
            raise (_TooLarge if answer.status in _TOO_LARGE else _RouteFailed)(f"HTTP {answer.status}")
        return answer

    def _probe(self) -> None:
        status = self._by_proxy(_Request("GET", self._probe_path, None, _CONNECT_SECONDS), {}).status
        if status > 500:
            raise _RouteFailed(f"HTTP {status}")

    def _by_proxy(self, request: _Request, headers: dict[str, str]) -> Answer:
        transport = self.client.transport
        response, _ = transport.send(
            request.method,
            POD.path(self.client.namespace, f"{self._pod.name}:{self._port}", "proxy") + request.path,
            body=request.body,
            headers=headers,
            timeout=request.timeout,
            patience=_READ_PATIENCE if request.method == "GET" else 0,
            stream=bool(request.read),
        )
        content_range = response.headers.get("Content-Range", "")
        if response.status < 300:
            body = request.read(transport.pieces(response)) if request.read else response.data
            return Answer(response.status, body, content_range)
        refusal = parse_object(response.data) or {}
        if refusal.get("kind") == "Status":
            raise _RouteFailed(refusal.get("message", response.status))
        return Answer(response.status, response.data, content_range)

    def _by_address(self, request: _Request, headers: dict[str, str]) -> Answer:
        # The address of a Pod that has ended may be another's by now, and that one must not get the token.
        pod = _networks[self.client.transport].find_pod(self._pod.uid)
        if not pod:
            # KubeRay's Pods are not cached.
            found = self.client.get(POD, self._pod.name)
            pod = read_pod(found) if found else None
        if not pod or pod.uid != self._pod.uid or not pod.ray_running or not pod.ip:
            raise RayUnreachable(f"Pod {self._pod.name} does not run")
        deadlines = urllib3.Timeout(connect=_CONNECT_SECONDS, read=request.timeout)
        try:
            with urllib3.HTTPConnectionPool(pod.ip, self._port, timeout=deadlines, retries=False) as pool:
                response = pool.request(
                    request.method, request.path, body=request.body, headers=headers, preload_content=False
                )
                read = request.read if request.read and response.status < 300 else b"".join
                return Answer(response.status, read(response.stream(2**18)), response.headers.get("Content-Range", ""))
        except urllib3.exceptions.HTTPError as error:
            raise _RouteFailed(str(error.__cause__ or error.__context__ or error)) from error

    def _by_exec(self, request: _Request) -> Answer:
        given = {"dashboard": self._dashboard_url, "method": request.method, "url": self._url + request.path}
        result = run_python(
            self.client,
            self.head.name,
            self.head.ray_container,
            find_python("urllib"),
            _REQUEST_SCRIPT,
            {**given, "headers": request.headers, "timeout": request.timeout},
            request.timeout + 10,
            request.body or b"",
        )
        first_line, _, body = result.stdout.partition(b"\n")
        status, _, content_range = first_line.decode(errors="replace").partition(" ")
        if not result.succeeded or not status.isdigit():
            raise _NoAnswerInHead(f"inside the head it gave no answer: {end_of(result.stderr, 200)}")
        return Answer(int(status), request.read([body]) if request.read and int(status) < 300 else body, content_range)

    def _read_token(self) -> str:
        pod = self.client.get(POD, self.head.name)
        for variable in reversed(ray_container(pod).get("env", []) if pod else []):
            if variable["name"] != "RAY_AUTH_TOKEN":
                continue
            source = variable.get("valueFrom", {}).get("secretKeyRef")
            secret = self.client.get(SECRET, source["name"]) if source else None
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
