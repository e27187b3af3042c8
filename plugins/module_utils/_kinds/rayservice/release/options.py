"""The options `analysis`, `canary` and `smoke_test`, with their defaults and their checks."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ...._common.errors import RayOpsError
from ...._common.objects import Json
from ...._manifest.rayservice.serve_config import serve_config
from ...._manifest.rayservice.spec import incremental_options
from ...._store.encoding import compact
from ...._store.trial import Analysis

_MOST_BODY_BYTES = 64 * 1024


class Canary(NamedTuple):
    steps: tuple[int, ...] = (10, 25, 50, 100)
    interval: float = 30
    max_surge: int = 25
    pause: bool = False


class ReleaseOptions(NamedTuple):
    analysis: Analysis = Analysis()
    #: Only the fields that were given; None without the option.
    canary: Json | None = None
    smoke_test: Json | None = None

    @property
    def needs_a_new_cluster(self) -> bool:
        """Also for a change of the Serve config alone, which in place would get all the traffic untried."""
        return self.canary is not None or self.smoke_test is not None

    def canary_for(self, spec: Json) -> Canary | None:
        """The option's fields go before the manifest's."""
        written = incremental_options(spec)
        if not written:
            return None if self.canary is None else Canary(**self.canary)
        step = written["stepSizePercent"]
        of_manifest = Canary(
            tuple(range(step, 100, step)), written["intervalSeconds"], written.get("maxSurgePercent", 100)
        )
        return of_manifest._replace(**(self.canary or {}))

    def check_against(self, document: Json) -> None:
        if self.canary is not None and document["spec"].get("upgradeStrategy", {}).get("type") == "None":
            raise RayOpsError("canary needs a new cluster, and spec.upgradeStrategy.type is None. Remove one of them.")
        if self.smoke_test is not None and serve_config(document).get("http_options", {}).get("ssl_keyfile"):
            raise RayOpsError("smoke_test speaks plain HTTP, and http_options turns on TLS. Remove smoke_test.")


def read_options(analysis: Json | None, canary: Json | None, smoke_test: Json | None) -> ReleaseOptions:
    return ReleaseOptions(
        _analysis(_given(analysis or {})),
        None if canary is None else _canary(_given(canary)),
        None if smoke_test is None else _smoke_test(_given(smoke_test)),
    )


def _given(option: Json) -> Json:
    return {key: value for key, value in option.items() if value is not None}


def _require(is_valid: object, field: str, value: Any, advice: str) -> None:
    if not is_valid:
        raise RayOpsError(f"{field} is {value}. {advice}")


def _analysis(given: Json) -> Analysis:
    seconds, least, increase, ratio = analysis = Analysis(**given)
    _require(seconds >= 0, "analysis.seconds", seconds, "Give more, or 0 to turn the analysis off.")
    _require(least > 0, "analysis.min_requests", least, "Give 1 or more.")
    _require(0 <= increase <= 1, "analysis.max_error_increase", increase, "Give a share from 0 to 1, such as 0.05.")
    _require(ratio is None or 1 <= ratio < 1e6, "analysis.max_latency_ratio", ratio, "Give 1 or more, such as 1.5.")
    return analysis


def _canary(given: Json) -> Json:
    if "steps" in given:
        steps = given["steps"] = tuple(_percent("canary.steps", step) for step in given["steps"])
        is_rising = steps and list(steps) == sorted(set(steps))
        _require(is_rising, "canary.steps", list(steps), "Give shares of the traffic that rise, such as [10, 50].")
    if "max_surge" in given:
        given["max_surge"] = _percent("canary.max_surge", given["max_surge"])
    _require(given.get("interval", 0) >= 0, "canary.interval", given.get("interval"), "Give 0 seconds or more.")
    return given


def _percent(field: str, value: object) -> int:
    found = re.fullmatch(r"([0-9]{1,3}) ?%?", str(value).strip())
    if not found or not 0 < int(found[1]) <= 100:
        raise RayOpsError(f"{field} has {value}, with which no upgrade could end. Give a percentage from 1 to 100.")
    return int(found[1])


def _smoke_test(given: Json) -> Json:
    test = {"path": "/", "method": "POST" if "body" in given else "GET", **given}
    # It is put behind a path of the API server.
    is_path = test["path"].startswith("/") and not re.search(r"(?i)/(\.|%2e){2}(/|\?|$)", test["path"])
    _require(is_path, "smoke_test.path", "not a path", "Start it with a slash, and leave out the host and any '..'.")
    _require(100 <= test.get("status", 200) < 600, "smoke_test.status", test.get("status"), "Give an HTTP status.")
    _require(
        len(compact(test)) <= _MOST_BODY_BYTES,
        "smoke_test.body",
        f"larger than {_MOST_BODY_BYTES // 1024} KiB",
        "Give a smaller request, since the record holds it.",
    )
    return test
