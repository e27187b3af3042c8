"""The request that a new cluster has to answer before it gets any traffic."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

from ...._common.words import start_of
from ...._diagnose.diagnoser import Stuck
from ...._engine.context import Wait
from ...._engine.step import Step
from ...._ray.nodes import RayUnreachable
from ...._render.ports import serve_port
from ..status import ClusterView
from ..steps import AwaitServe

if TYPE_CHECKING:
    from ..kind import ServiceKind

#: An application that fails a few requests, as the old one does, still gets through.
TRIES = 3
_SECONDS = 60.0


@dataclass(frozen=True)
class SmokeTest(Step):
    view: ClusterView | None

    def apply(self, kind: ServiceKind) -> Wait | None:
        test, view = kind.record.state.smoke_test, self.view
        head = view.snapshot.pods.head if view else None
        if not (test and view and head) or kind.smoke_tested == head.uid:
            return None
        kind.lock()
        cluster, body = view.snapshot.record, test.get("body")
        proxy = kind.observer.dashboard(view, head).application(serve_port(cluster.spec.head))
        content = None if body is None else (body if isinstance(body, str) else json.dumps(body)).encode()
        try:
            answer = proxy.request(test["method"], quote(test["path"], safe="/?&=%+:,;@"), content, _SECONDS)
        except RayUnreachable as error:
            return AwaitServe(cluster.name, view, f"smoke_test gets no answer: {error}").apply(kind)
        if answer.status == test["status"] if "status" in test else 200 <= answer.status < 300:
            kind.smoke_tested = head.uid
            return None
        kind.smoke_failures += 1
        if kind.smoke_failures < TRIES:
            return Wait(1.0, f"{cluster.name}: smoke_test got status {answer.status}, and is tried again")
        said = start_of(kind.observer.hider(kind.record, view)(answer.text[:4000]).strip(), 500)
        raise Stuck(
            f"RayCluster {cluster.name} has failed smoke_test {TRIES} times. It answered {test['method']} "
            f"{test['path'].partition('?')[0]} with status {answer.status}, not {test.get('status', '2xx')}: {said}\n"
            "Correct the application or the test, and run again."
        )
