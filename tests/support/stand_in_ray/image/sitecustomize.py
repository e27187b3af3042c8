"""Puts a Python process on the stand-in's Pod network, so that it dials nothing but loopback.

STAND_IN_PORT_FILE  Holds the network's port. Without that file, every Pod refuses connections.
STAND_IN_POD_IP     Set in a Pod, whose loopback is its own.
"""

import os
import socket

_connect = socket.socket.connect


def _connect_to_pod(self, address):
    host, port = address[:2]
    own_address = os.environ.get("STAND_IN_POD_IP")
    is_loopback = host.startswith("127.") or host == "::1"
    if is_loopback and not own_address:
        return _connect(self, address)
    try:
        with open(os.environ["STAND_IN_PORT_FILE"]) as file:
            _connect(self, ("127.0.0.1", int(file.read())))
    except FileNotFoundError:
        raise ConnectionRefusedError(111, "Connection refused") from None
    target, route = (own_address, "exec") if is_loopback else (host, "direct")
    self.sendall(f"CONNECT {target}:{port} HTTP/1.1\r\nRoute: {route}\r\n\r\n".encode())
    if not self.recv(1024).startswith(b"HTTP/1.1 200"):
        raise ConnectionRefusedError(111, "Connection refused")
    return None


socket.socket.connect = _connect_to_pod
