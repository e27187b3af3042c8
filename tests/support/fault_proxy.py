"""A proxy on loopback between the modules and the real API server, which breaks the requests that it is told to."""

import json
import select
import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

from tests.support.waiting import eventually

_STATUSES = {"429": 429, "429 with Retry-After": 429, "500": 500, "503": 503}
_STATUSES |= {"forbidden": 403, "conflict": 409, "expired page": 410}
_FORWARDED = ("Authorization", "Accept", "Content-Type", "User-Agent", "X-Ray-Authorization")


class Call(NamedTuple):
    method: str
    path: str
    body: bytes
    headers: dict

    @property
    def is_watch(self):
        return "watch=true" in self.path

    @property
    def creates_pod(self):
        return self.method == "POST" and self.path.endswith("/pods")


def faults_for(call):
    """The faults that a real server or network could answer this call with."""
    faults = ["429", "429 with Retry-After", "500", "503", "stall", "dropped before", "dropped after"]
    faults += ["conflict"] if call.method != "GET" else []
    faults += ["expired watch"] if call.is_watch else []
    return faults + (["expired page"] if "continue=" in call.path else [])


def gateway_limits(call):
    """A `choose` that refuses what ingress-nginx does by default."""
    return "414" if len(call.path) > 8000 else "413" if len(call.body) > 2**20 else None


class FaultProxy:
    """`choose(call)` returns the name of a fault, or None. "swallowed" neither forwards nor answers."""

    def __init__(self, server):
        self.choose = lambda call: None
        self.stall_seconds = 0.3
        self.injected = Counter()
        self.url = ""
        self.under_way = set()
        self._upstream = server.url
        self._tls = ssl.create_default_context(cafile=server.ca_file)
        self._pool = urllib3.PoolManager(ca_certs=server.ca_file, maxsize=32, retries=False, timeout=150)

    def settle(self):
        """Returns once no request but a watch is under way."""
        eventually(lambda: not self.under_way, interval=0.05)

    def forward(self, call):
        return self._pool.urlopen(
            call.method,
            self._upstream + call.path,
            body=call.body or None,
            headers=call.headers,
            preload_content=not call.is_watch,
        )

    def connect(self):
        url = urllib3.util.parse_url(self._upstream)
        return self._tls.wrap_socket(socket.create_connection((url.host, url.port), 150), server_hostname=url.host)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        proxy = self.server.proxy
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError("The client was killed between its headers and its body")
        call = Call(
            self.command, self.path, body, {name: self.headers[name] for name in _FORWARDED if name in self.headers}
        )
        if not call.is_watch:
            proxy.under_way.add(self)
        try:
            self._serve(proxy, call)
        finally:
            proxy.under_way.discard(self)

    def _serve(self, proxy, call):
        fault = proxy.choose(call)
        proxy.injected[fault] += 1
        if fault in ("413", "414"):
            self._answer(int(fault), b"<html><h1>Too Large</h1></html>", {"Content-Type": "text/html"})
        elif fault in _STATUSES:
            self._answer(_STATUSES[fault], _status(fault), {"Retry-After": "1"} if "Retry-After" in fault else {})
        elif fault == "expired watch":
            self._answer(200, b'{"type":"ERROR","object":%b}\n' % _status("expired page"))
        elif fault in ("dropped before", "swallowed"):
            self._drop()
        else:
            time.sleep(proxy.stall_seconds if fault == "stall" else 0)
            if "Upgrade" in self.headers:
                self._tunnel(proxy, answers=fault != "dropped after")
                return
            answer = proxy.forward(call)
            if fault == "dropped after":
                answer.close()
                self._drop()
            elif call.is_watch:
                self._stream(answer)
            else:
                self._answer(answer.status, answer.data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle  # noqa: N815

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, answer):
        self.close_connection = True
        self.send_response(answer.status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            for chunk in answer.stream():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            answer.close()

    def _tunnel(self, proxy, answers):
        """An exec. Without `answers`, the command runs and none of its output comes back."""
        self.close_connection = True
        with proxy.connect() as upstream:
            headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
            upstream.sendall(f"{self.requestline}\r\n{headers}\r\n".encode())
            handshake = b""
            while not handshake.endswith(b"\r\n\r\n") and (byte := upstream.recv(1)):
                handshake += byte
            self.wfile.write(handshake)
            while (
                ready := [upstream]
                if upstream.pending()
                else select.select([upstream, self.connection], [], [], 150)[0]
            ):
                if not (data := ready[0].recv(2**16)):
                    return
                if ready[0] is self.connection:
                    upstream.sendall(data)
                elif answers:
                    self.wfile.write(data)
                elif handshake.split()[1] != b"101":
                    return

    def _drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def handle(self):
        # Clients are killed, and the API server is restarted, in mid-request.
        with suppress(OSError, urllib3.exceptions.HTTPError):
            super().handle()

    def log_message(self, *_):
        pass


def _status(fault):
    reason = {"conflict": "Conflict", "expired page": "Expired"}.get(fault, "")
    return json.dumps(
        {"kind": "Status", "code": _STATUSES[fault], "reason": reason, "message": f"injected {fault}"}
    ).encode()


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def fault_proxy(server):
    with _Server(("127.0.0.1", 0), _Handler) as listener:
        listener.proxy = FaultProxy(server)
        listener.proxy.url = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield listener.proxy
        finally:
            listener.shutdown()
