"""What the file's other documents do to the Pods and Services that are generated."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.open_dashboard import is_reached_from_outside
from ..labels import pod_labels
from ..pod.serving import serving_labels
from ..ports import dashboard_port, dashboard_service_port, listening_port

_ROUTES = ("Ingress", "HTTPRoute", "Route", "VirtualService", "IngressRoute")


def budget_warnings(spec: ClusterSpec, others: Sequence[Json]) -> list[str]:
    """Kubernetes works out any other form from the owner's scale subresource, and these Pods' owner has none."""
    labels = [{**pod_labels(spec, group), **serving_labels(spec, group)} for group in (spec.head, *spec.groups)]
    return [
        f"{title_of(budget)}: allows no eviction of these Pods at all, since only a whole number in minAvailable works "
        "for them. Write it so, or remove the document and set the option pod_disruption_budget, which takes any form."
        for budget in others
        if budget["kind"] == "PodDisruptionBudget"
        and not isinstance(_spec(budget).get("minAvailable"), int)
        and any(_selects(_spec(budget).get("selector"), one) for one in labels)
    ]


def exposing_document(spec: ClusterSpec, head_service: str, others: Sequence[Json]) -> str:
    """The first that leads to the dashboard from outside Kubernetes; empty if none does."""
    ports = {str(dashboard_port(spec)), str(dashboard_service_port(spec)), "dashboard"}
    # Ray Client runs code too.
    ports |= {str(listening_port(spec.head, "ray-client-server-port")), "client"}
    own = [one for one in others if one["kind"] == "Service" and _leads_to(_spec(one), spec, ports)]
    exposing = [one for one in own if is_reached_from_outside(_spec(one))]
    for route in (one for one in others if one["kind"] in _ROUTES):
        # Each kind names its backends in another place, by a Service's name or its DNS name.
        words = {word.partition(".")[0] for word in _words(_spec(route))}
        if (head_service in words and words & ports) or any(one["metadata"]["name"] in words for one in own):
            exposing.append(route)
    return title_of(exposing[0]) if exposing else ""


def _leads_to(service: Json, spec: ClusterSpec, ports: Collection[str]) -> bool:
    targets = [one.get("targetPort") or one.get("port") for one in service.get("ports") or () if isinstance(one, dict)]
    selector = service.get("selector") and {"matchLabels": service["selector"]}
    return any(str(target) in ports for target in targets) and _selects(selector or None, pod_labels(spec, spec.head))


def _selects(selector: Any, labels: Mapping[str, str]) -> bool:
    """One of another shape selects nothing here, and the API server says what is wrong with it."""
    try:
        wanted = {key: str(value) for key, value in (selector.get("matchLabels") or {}).items()}
        expressions = selector.get("matchExpressions") or ()
        return wanted.items() <= labels.items() and all(_holds(expression, labels) for expression in expressions)
    except (AttributeError, KeyError, TypeError):
        return False


def _holds(expression: Json, labels: Mapping[str, str]) -> bool:
    key, operator = expression["key"], expression["operator"]
    is_found = key in labels if "Exist" in operator else labels.get(key) in expression["values"]
    return is_found == (operator in ("In", "Exists"))


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
    else:
        yield str(value)


def _spec(document: Json) -> Json:
    spec = document.get("spec")
    return spec if isinstance(spec, dict) else {}


def title_of(document: Json) -> str:
    return f"{document['kind']} {document['metadata']['name']}"
