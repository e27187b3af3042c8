"""What a manifest says about the Ingress, the Route and the serve Service, and the rules for them."""

from __future__ import annotations

from ..._common.objects import Json
from ..findings import Findings
from .model import ClusterSpec

_SERVE_ANNOTATION = "ray.io/enable-serve-service"
_PATH = "spec.headGroupSpec.ingressOptions"


def has_ingress(spec: ClusterSpec) -> bool:
    return bool(spec.raw["headGroupSpec"].get("enableIngress"))


def ingress_options(spec: ClusterSpec) -> Json:
    options: Json = spec.raw["headGroupSpec"].get("ingressOptions", {})
    return options


def uses_route(spec: ClusterSpec) -> bool:
    return has_ingress(spec) and spec.settings.openshift and not spec.settings.ingress_on_openshift


def has_serve_service(spec: ClusterSpec) -> bool:
    return spec.annotations.get(_SERVE_ANNOTATION, "").lower() == "true"


def is_serve_port(port: Json) -> bool:
    return str(port.get("name", "")).partition("-")[0] == "serve"


def check_exposure(spec: ClusterSpec, findings: Findings) -> None:
    options = ingress_options(spec)
    if options and not has_ingress(spec):
        findings.warn(_PATH, "is not used, because enableIngress is off. Set that to true, or remove this.")
    elif options.get("path") and not options["path"].startswith("/"):
        findings.refuse(f"{_PATH}.path", "is not an absolute path. Start it with a slash.")
    if uses_route(spec):
        advice = "Set ingress_on_openshift to get an Ingress."
        if options.get("tls"):
            findings.warn(
                f"{_PATH}.tls", f"cannot name a Route's Secret, so the router's certificate is used. {advice}"
            )
        if options.get("pathType", "Prefix") != "Prefix":
            findings.warn(f"{_PATH}.pathType", f"is not used, because a Route matches by prefix. {advice}")

    declared = spec.head.ray_container.get("ports", ())
    in_service = spec.raw["headGroupSpec"].get("headService", {}).get("spec", {}).get("ports", ())
    if has_serve_service(spec) and declared and not any(map(is_serve_port, (*declared, *in_service))):
        findings.warn(
            "spec.headGroupSpec.template.spec.containers[0].ports",
            "has none named serve, so the serve Service uses 8000. Name the port that Serve listens on.",
        )
