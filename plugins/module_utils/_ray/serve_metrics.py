"""The counters that each of Serve's proxies keeps of its HTTP answers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .._manifest.raycluster.model import ClusterSpec
from .dashboard import Dashboard
from .nodes import RayUnreachable

_SAMPLE = re.compile(
    r"^ray_serve_(num_http_requests_total|http_request_latency_ms_sum)\{(.*)\} ([0-9.e+]+)", re.MULTILINE
)
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_INTERVAL_VARIABLE, _DEFAULT_INTERVAL_MS = "RAY_metrics_report_interval_ms", 10_000


class Tally(NamedTuple):
    """Of the answers that say something about a version. A 4xx is the client's own doing, and is left out."""

    requests: int = 0
    #: Those with a 5xx status.
    errors: int = 0
    milliseconds: float = 0.0


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies)))


def read_tallies(metrics: Dashboard) -> dict[str, Tally]:
    answer = metrics.request("GET", "/metrics", timeout=5.0)
    if answer.status != 200:
        raise RayUnreachable(f"the metrics port answered {answer.status}")
    if "ray_serve_" not in answer.text:
        # Even an idle Serve has some, so this is no sign that there is no traffic.
        raise RayUnreachable("Ray exports none of Serve's metrics")
    return parse_tallies(answer.text)


def parse_tallies(text: str) -> dict[str, Tally]:
    """By application. Health checks, and paths that lead nowhere, have none."""
    tallies: dict[str, Tally] = {}
    for name, written, value in _SAMPLE.findall(text):
        labels = dict(_LABEL.findall(written))
        application, status = labels.get("application"), labels.get("status_code", "")
        if application and re.fullmatch(r"[235]\d\d", status):
            count = int(float(value))
            more = Tally(count, count * (status >= "500")) if name.endswith("total") else Tally(0, 0, float(value))
            tallies[application] = total([tallies.get(application, Tally()), more])
    return tallies


def report_seconds(spec: ClusterSpec) -> float:
    """How long a request may take to show in the counters, with a margin."""
    variables = (item for group in (spec.head, *spec.groups) for item in group.ray_container.get("env", ()))
    written = [str(item.get("value")) for item in variables if item["name"] == _INTERVAL_VARIABLE]
    return max((int(value) for value in written if value.isdecimal()), default=_DEFAULT_INTERVAL_MS) * 1.2 / 1000
