"""The keeper's health and Prometheus endpoints."""

from __future__ import annotations

import itertools
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

_PREFIX = "rayops_keeper_"


class Gauge(NamedTuple):
    name: str
    value: float
    labels: Mapping[str, str] = {}


class Metrics:
    def __init__(self) -> None:
        self._counters: Counter[tuple[str, str]] = Counter()
        self._lock = threading.Lock()

    def count(self, name: str, amount: int = 1, **labels: str) -> None:
        with self._lock:
            self._counters[name, _written(labels)] += amount

    def forget(self, label: str, value: str) -> None:
        with self._lock:
            for key in [key for key in self._counters if f'{label}="{value}"' in key[1].split(",")]:
                del self._counters[key]

    def text(self, gauges: Iterable[Gauge]) -> str:
        with self._lock:
            samples = [(name, "counter", labels, value) for (name, labels), value in self._counters.items()]
        samples += [(name, "gauge", _written(labels), int(value)) for name, value, labels in gauges]
        lines = []
        for (name, kind), alike in itertools.groupby(sorted(samples), lambda sample: sample[:2]):
            lines.append(f"# TYPE {_PREFIX}{name} {kind}")
            lines += [f"{_PREFIX}{name}{labels and f'{{{labels}}}'} {value}" for *_, labels, value in alike]
        return "\n".join([*lines, ""])


def _written(labels: Mapping[str, str]) -> str:
    """Their values are Kubernetes' names and our own words, which need no escaping."""
    return ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))


def serve(address: tuple[str, int], pages: Mapping[str, Callable[[], str | None]]) -> None:
    """A page that returns None answers 503."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            page = pages.get(self.path)
            body = page() if page else None
            self.send_response(404 if not page else 503 if body is None else 200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write((body or "").encode())

        def log_message(self, *_: object, **__: object) -> None:
            """Probes would fill the log."""

    listen(address, Handler)


def listen(address: tuple[str, int], handler: type[BaseHTTPRequestHandler]) -> None:
    # With no host it listens on both families, since a Pod may have only one of them.
    host, port = address[0].strip("[]"), address[1]
    is_dual_stack = not host and socket.has_dualstack_ipv6()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if is_dual_stack or ":" in host else socket.AF_INET

        def server_bind(self) -> None:
            if is_dual_stack:
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            super().server_bind()

    server = Server((host, port), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
