"""The far end of the API server's calls to Pods and to the kubelet, and of what other processes send to a Pod.

Each connection starts with a CONNECT that names an address. That address is looked up, and never dialled.
"""

import json
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from tests.sandbox.control_plane import NODES_SOCKET
from tests.support.stand_in_ray.jobs import AGENT_PORT
from tests.support.stand_in_ray.pod_exec import serve_exec

PORT_FILE = "pod-network-port"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        (self.address, _, port), self.route = self.path.rpartition(":"), self.headers.get("Route", "proxy")
        self.port, self.is_agent = int(port), port == str(AGENT_PORT)
        self.is_kubelet = self.address == "127.0.0.1"
        self.close_connection = True
        if not self.is_kubelet and self.route in self.server.ray.dropped:
            self.server.ray.dropped_connections.append(self.route)
            self.server.closing.wait(120)
        elif self.is_agent and "agent" in self.server.ray.dropped:
            self.wfile.write(b"HTTP/1.1 502 connection refused\r\n\r\n")
        elif self.is_kubelet or self.server.ray.head_at(self.address):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            if self.is_kubelet:
                self.request = self.server.tls.wrap_socket(self.connection, server_side=True)
                self.setup()
            self.handle_one_request()
            # The API server would keep the connection for whichever Pod has this address next.
            self.close_connection = True
        else:
            self.wfile.write(b"HTTP/1.1 502 connection refused\r\n\r\n")

    def _serve(self):
        if self.is_kubelet:
            self._serve_kubelet()
        elif answer := self.server.ray.answer(
            self.address, self.port, self.route, self.command, self.path, self.headers, self._body()
        ):
            self._send(*answer)

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def _serve_kubelet(self):
        _, kind, _namespace, pod, *_ = self.path.split("/")
        address = self.server.ray.address_of(pod)
        head = self.server.ray.head_at(address)
        if kind != "exec" or not head or "Sec-WebSocket-Key" not in self.headers:
            self._send(500, "The stand-in kubelet offers only exec over WebSocket, in a head that runs.")
            return
        environment = {"STAND_IN_POD_IP": address, "STAND_IN_PORT_FILE": str(self.server.port_file)}
        serve_exec(self, environment | {"RAY_AUTH_TOKEN": head.token, "RAY_TMPDIR": head.jobs.temp.name})
        # Ends the thread that reads standard input.
        self.connection.shutdown(socket.SHUT_RDWR)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def _send(self, status, content):
        is_text = isinstance(content, str | bytes)
        body = content if isinstance(content, bytes) else (content if is_text else json.dumps(content)).encode()
        content_range = None
        if self.is_agent and status == 200 and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            size, body = len(body), body[first : last + 1]
            status, content_range = (206, f"{first}-{first + len(body) - 1}/{size}") if body else (416, f"*/{size}")
        self.server.ray.bytes_sent += len(body)
        self.send_response(status)
        if content_range:
            self.send_header("Content-Range", f"bytes {content_range}")
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", len(body))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        # Clients give up, and are killed, in mid-request.
        with suppress(OSError):
            self.handle_one_request()

    def log_message(self, *_):
        pass


@contextmanager
def pod_network(server, ray):
    socket_file, port_file = server.folder / NODES_SOCKET, server.folder / PORT_FILE
    tls, closing = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), threading.Event()
    tls.load_cert_chain(server.folder / "server.crt", server.folder / "server.key")
    shared = {"ray": ray, "tls": tls, "closing": closing, "port_file": port_file}
    with ExitStack() as stack:
        for kind, address in (
            (socketserver.ThreadingUnixStreamServer, str(socket_file)),
            (socketserver.ThreadingTCPServer, ("127.0.0.1", 0)),
        ):
            listener = kind(address, _Handler)
            stack.enter_context(listener).socket.listen(128)
            vars(listener).update(shared, daemon_threads=True)
            threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(listener.shutdown)
        port_file.write_text(str(listener.server_address[1]))
        for clean_up in (socket_file.unlink, port_file.unlink, closing.set):
            stack.callback(clean_up)
        yield
