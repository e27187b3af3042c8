"""Ray's dashboard, reached through the API server's proxy or, failing that, by exec in the head."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._kube.client import Client, parse_object
from .._kube.errors import ApiError, ConnectionFailed
from .._kube.exec import ExecFailed, run_in_pod
from .._kube.resources import POD, SECRET
from .nodes import RayUnreachable
from .pods import Pod, ray_container

_TIMEOUT = 20.0
_READ_PATIENCE = 4.0
#: Takes the proxy's answer as it arrives, where the whole might not fit in memory.
Reader = Callable[[Iterable[bytes]], bytes]

#: Runs in the head, where the token is at hand in whichever form the cluster uses.
_REQUEST_SCRIPT = """
import base64, os, sys, urllib.error, urllib.request
method, url, body, timeout = sys.argv[1:]
def ask(headers):
    headers["Content-Type"] = "application/json"
    request = urllib.request.Request(url, base64.b64decode(body) or None, headers, method=method)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=float(timeout))
    except urllib.error.HTTPError as error:
        return error
    except OSError as error:
        sys.exit(str(error))
answer = ask({})
if answer.code == 401:
    paths = [os.environ.get("RAY_AUTH_TOKEN_PATH", ""), os.path.expanduser("~/.ray/auth_token"),
             "/var/run/secrets/ray.io/serviceaccount/token"]
    token = os.environ.get("RAY_AUTH_TOKEN") or next((open(p).read() for p in paths if os.path.isfile(p)), "")
    answer = ask({"Authorization": "Bearer " + token.strip()})
sys.stdout.buffer.write(b"%d " % answer.code + answer.read())
"""
#: Linux's limit for one argument is 128 KiB.
_MAX_EXEC_BODY = 90_000


def python_command(script: str, *arguments: str) -> list[str]:
    return ["sh", "-c", 'exec "$(command -v python || command -v python3)" -c "$@"', "-", script, *arguments]


class Answer(NamedTuple):
    """What Ray itself said; an error of the proxy never gets this far."""

    status: int
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class _ProxyFailed(Exception):
    pass


class Dashboard:
    def __init__(self, client: Client, head: Pod, port: int) -> None:
        self.head = head
        self._client = client
        self._port = port
        self._token = ""
        self._proxy_failure = ""

    def get_json(self, path: str) -> Any:
        answer = self.request("GET", path)
        try:
            if answer.status == 200:
                return json.loads(answer.body)
        except ValueError:
            pass
        raise RayUnreachable(
            f"the dashboard answered {answer.status} to {path.partition('?')[0]}: {answer.text[-200:]}"
        )

    def request(
        self, method: str, path: str, body: bytes | None = None, timeout: float = _TIMEOUT, read: Reader | None = None
    ) -> Answer:
        """A request that the proxy failed is sent again by exec, so it must be safe to repeat."""
        if not self._proxy_failure:
            try:
                return self._by_proxy(method, path, body, timeout, read)
            except (_ProxyFailed, ApiError, ConnectionFailed) as error:
                self._proxy_failure = str(error)
        try:
            return self._by_exec(method, path, body or b"", timeout)
        except ExecFailed as error:
            proxy_failure, self._proxy_failure = self._proxy_failure, ""
            raise RayUnreachable(f"the proxy to the dashboard failed ({proxy_failure}), and {error}") from error

    def _by_proxy(self, method: str, path: str, body: bytes | None, timeout: float, read: Reader | None) -> Answer:
        # The token is sent only once Ray has asked for it: with authentication off, Ray refuses one.
        headers = {"X-Ray-Authorization": f"Bearer {self._token}"} if self._token else {}
        response, _ = self._client.transport.send(
            method,
            POD.path(self._client.namespace, f"{self.head.name}:{self._port}", "proxy") + path,
            body=body,
            headers={**headers, "Content-Type": "application/json"},
            timeout=timeout,
            patience=_READ_PATIENCE if method == "GET" else 0,
            stream=bool(read),
        )
        if response.status < 300:
            return Answer(response.status, read(self._client.transport.pieces(response)) if read else response.data)
        refusal = parse_object(response.data) or {}
        if refusal.get("kind") == "Status":
            raise _ProxyFailed(refusal.get("message", response.status))
        if response.status == 401 and not self._token:
            self._token = self._read_token()
            return self._by_proxy(method, path, body, timeout, read)
        if response.status in (401, 403, 429, 502, 504):
            raise _ProxyFailed(f"HTTP {response.status}")
        return Answer(response.status, response.data)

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
        raise _ProxyFailed("the dashboard wants a token that only the head has")

    def _by_exec(self, method: str, path: str, body: bytes, timeout: float) -> Answer:
        if len(body) > _MAX_EXEC_BODY:
            raise ExecFailed("the request is too large to send by exec")
        url = f"http://127.0.0.1:{self._port}{path}"
        command = python_command(_REQUEST_SCRIPT, method, url, base64.b64encode(body).decode(), str(timeout))
        result = run_in_pod(self._client, self.head.name, self.head.ray_container, command, timeout + 10)
        status, _, answer = result.stdout.partition(b" ")
        if not result.succeeded or not status.isdigit():
            raise ExecFailed(f"inside the head it gave no answer either: {result.stderr[-200:]}")
        return Answer(int(status), answer)
