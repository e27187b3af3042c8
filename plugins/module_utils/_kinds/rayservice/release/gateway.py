"""A service's Gateway and HTTPRoute. Outside an upgrade the route leads to the serve Service, so it needs no upkeep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...._common.objects import Json, Ref
from ...._engine.context import Context
from ...._engine.step import Preview, Step, SyncObjects
from ...._kube.access import account_may
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.parallel import in_parallel
from ...._kube.resources import ROLE, Resource
from ...._manifest.rayservice.spec import incremental_options
from ...._render.objects.gateway import GATEWAY_API, backend_name, gateway_refs, render_backend, render_gateway
from ...._render.objects.keeper_rights import KEEPER
from ...._render.objects.service_endpoints import serve_http_port, serve_service_name
from ...._store.rayservice import ServiceRecord
from ...._store.trial import Trial

if TYPE_CHECKING:
    from ..kind import ServiceKind

_CLASS = Resource(GATEWAY_API, "GatewayClass", "gatewayclasses", namespaced=False)
_ROUTE = Resource(GATEWAY_API, "HTTPRoute", "httproutes")
_WRITTEN = (Resource(GATEWAY_API, "Gateway", "gateways"), _ROUTE)
_VERBS = ("get", "create", "update", "patch", "delete")


def may_write_routes(client: Client) -> bool:
    rights = [(verb, resource) for verb in _VERBS for resource in _WRITTEN]
    return bool(client.resource(GATEWAY_API, _ROUTE.kind)) and all(
        in_parallel(lambda right: client.may(*right), rights)
    )


def with_gateway(context: Context, service: ServiceRecord) -> ServiceRecord:
    """An account that may not write them leaves those that there are alone."""
    name = incremental_options(service.spec).get("gatewayClassName", "")
    if not name:
        return service.with_state(gateway_class="")
    if not context.client.resource(GATEWAY_API, _ROUTE.kind) or _is_missing(context.client, name):
        why, service = f"there is no GatewayClass {name}", service.with_state(gateway_class="")
    elif not may_write_routes(context.client):
        why = "these credentials may not manage Gateways and HTTPRoutes"
    else:
        return service.with_state(gateway_class=name, objects=tuple(gateway_refs(service.name)))
    context.notes.append(f"An upgrade splits the traffic behind the serve Service, with no HTTPRoute, since {why}.")
    return service


def can_weigh(client: Client, service: ServiceRecord) -> bool:
    """Every driver has to be able to take the weights off again."""
    if not (service.state.gateway_class and may_write_routes(client)):
        return False
    account = service.state.keeper.get("service_account")
    if not service.has_keeper or (not account and client.may("update", ROLE)):
        return True
    return bool(account_may(client, account or KEEPER, "patch", _ROUTE, ""))


def weigh_route(service: ServiceRecord, trial: Trial, share: int) -> Iterator[Step]:
    serve_service = service.state.active_options["services"][-1]
    weights = {serve_service["metadata"]["name"]: 100}
    if 0 < share < 100:
        clusters = {service.state.active: 100 - share, trial.cluster: share}
        yield SyncObjects([render_backend(service.document, serve_service, name) for name in clusters])
        weights = {backend_name(name): weight for name, weight in clusters.items()}
    yield SyncObjects(_rendered(service, service.state.active_options["port"], weights), service.state.objects)


def plain_route(service: ServiceRecord, options: Json) -> Iterator[Step]:
    """`options` are those of the version that serves, where that is not the manifest's."""
    if service.state.objects:
        name = options["services"][-1]["metadata"]["name"] if options else serve_service_name(service.document)
        port = options["port"] if options else serve_http_port(service.document)
        yield IfAllowed(SyncObjects(_rendered(service, port, {name: 100}), service.state.objects))


def no_route(service: ServiceRecord) -> Iterator[Step]:
    if service.state.objects:
        yield IfAllowed(SyncObjects((), service.state.objects))
        yield SyncObjects((), backends(service, *service.state.names))


def backends(service: ServiceRecord, *clusters: str) -> list[Ref]:
    return [Ref("v1", "Service", backend_name(name)) for name in clusters if name and service.state.objects]


@dataclass(frozen=True)
class IfAllowed(Step):
    step: Step

    def describe(self, kind: ServiceKind, preview: Preview) -> None:
        if kind.may_write_routes:
            self.step.describe(kind, preview)

    def apply(self, kind: ServiceKind) -> None:
        if kind.may_write_routes:
            self.step.apply(kind)


def _rendered(service: ServiceRecord, port: int, weights: Mapping[str, int]) -> list[Json]:
    name = service.state.gateway_class
    return render_gateway(service.document, name, port, weights) if name else []


def _is_missing(client: Client, name: str) -> bool:
    """A namespace's roles may not read classes, and then the manifest is believed."""
    try:
        return not client.get(_CLASS, name)
    except ApiError as error:
        if not error.is_permission:
            raise
        return False
