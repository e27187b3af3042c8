"""Short ways to a rendered Pod and its parts."""

from __future__ import annotations

from typing import Any

from ansible_collections.rayops.k8s.plugins.module_utils._common.objects import Json
from ansible_collections.rayops.k8s.plugins.module_utils._render.pod.assemble import render_pod
from tests.unit.manifest.builders import Edits, cluster


def head(edits: Edits | None = None, **settings: Any) -> Json:
    spec = cluster(edits, **settings)
    return render_pod(spec, spec.head)


def worker(edits: Edits | None = None, **settings: Any) -> Json:
    spec = cluster(edits, **settings)
    return render_pod(spec, spec.groups[0])


def ray(pod: Json) -> Json:
    return pod["spec"]["containers"][0]


def waiter(pod: Json) -> Json:
    return pod["spec"]["initContainers"][-1]


def env(container: Json) -> Json:
    variables = {item["name"]: item.get("value", item.get("valueFrom")) for item in container.get("env", ())}
    assert len(variables) == len(container.get("env", ())), "a variable is set twice"
    return variables
