"""Whoever reaches a dashboard that asks for no token can run code, so none is exposed unless the manifest says so."""

from __future__ import annotations

from ..._common.errors import ManifestError
from ..._common.objects import Json
from ..variables import literal_value, variable_names
from .auth import MODE_VARIABLE, auth_mode
from .exposure import has_ingress
from .images import running_release
from .model import ClusterSpec

_FIRST_WITH_A_TOKEN, _FIRST_WITH_IT_ON = (2, 52), (2, 61)
_OPT_OUT = "If something else guards the dashboard, say so with authOptions: {mode: disabled}."


def is_reached_from_outside(service_spec: Json) -> bool:
    return service_spec.get("type") in ("LoadBalancer", "NodePort") or bool(service_spec.get("externalIPs"))


def exposing_field(spec: ClusterSpec) -> str:
    head = spec.raw["headGroupSpec"]
    service = head.get("headService", {}).get("spec", {})
    if is_reached_from_outside({"type": head.get("serviceType"), **service}):
        return f"spec.headGroupSpec.{'headService' if is_reached_from_outside(service) else 'serviceType'}"
    return "spec.headGroupSpec.enableIngress" if has_ingress(spec) else ""


def may_ask_for_a_token(spec: ClusterSpec) -> bool:
    """False where its Ray is known not to."""
    release, mode = running_release(spec), _mode(spec)
    first = _FIRST_WITH_A_TOKEN if mode else _FIRST_WITH_IT_ON
    return mode != "disabled" and (release or first) >= first


def is_open(spec: ClusterSpec) -> bool:
    """Whether the dashboard is exposed, may ask for no token, and the manifest has not chosen that."""
    is_on = may_ask_for_a_token(spec) and bool(_mode(spec) or running_release(spec))
    is_local = spec.head.start_params.get("dashboard-host", "").strip("'\" ") in ("127.0.0.1", "localhost", "::1")
    return bool(_exposure(spec)) and not (is_on or is_local or _mode(spec) == "disabled")


def can_have_a_token(spec: ClusterSpec) -> bool:
    return (running_release(spec) or _FIRST_WITH_A_TOKEN) >= _FIRST_WITH_A_TOKEN


def refusal(spec: ClusterSpec) -> ManifestError:
    return ManifestError(
        f"{_exposure(spec)}: would let anyone who reaches the dashboard run code, as it asks for no token. "
        f"{_remedy(spec)}"
    )


def warning(spec: ClusterSpec) -> str:
    """For a cluster that runs, and is not restarted for this."""
    unless = "" if running_release(spec) else ", unless its Ray is 2.61 or later"
    return (
        f"{_exposure(spec)}: lets anyone who reaches the dashboard run code, as it asks for no token{unless}. "
        f"{_remedy(spec)}"
    )


def _remedy(spec: ClusterSpec) -> str:
    if can_have_a_token(spec):
        return f"Add authOptions: {{mode: token}}, which replaces every Pod. {_OPT_OUT}"
    return f"Use Ray 2.52 or later, or reach the dashboard with kubectl port-forward. {_OPT_OUT}"


def _exposure(spec: ClusterSpec) -> str:
    return exposing_field(spec) or spec.settings.exposed_by


def _mode(spec: ClusterSpec) -> str:
    """The head's own variable wins. One whose value cannot be seen is taken to turn the token on."""
    head = spec.head.ray_container
    return (literal_value(head, MODE_VARIABLE) or "token") if MODE_VARIABLE in variable_names(head) else auth_mode(spec)
