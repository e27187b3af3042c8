"""What a manifest says about mutual TLS, and the rules for it."""

from __future__ import annotations

from ..findings import Findings
from ..variables import container_names, has_mount, variable_names
from .autoscaling import autoscaler_options
from .model import ClusterSpec

TLS_VOLUME = "ray-tls"
TLS_PATH = "/etc/ray/tls"
TLS_VARIABLES = {
    "RAY_USE_TLS": "1",
    "RAY_TLS_SERVER_CERT": f"{TLS_PATH}/tls.crt",
    "RAY_TLS_SERVER_KEY": f"{TLS_PATH}/tls.key",
    "RAY_TLS_CA_CERT": f"{TLS_PATH}/ca.crt",
}
WAIT_FOR_CERTIFICATE = "wait-for-tls-ip-san"


def uses_tls(spec: ClusterSpec) -> bool:
    return bool(spec.raw.get("tlsOptions", {}).get("enabled"))


def check_tls(spec: ClusterSpec, findings: Findings) -> None:
    if not uses_tls(spec):
        return
    findings.warn(
        "spec.tlsOptions",
        "a Pod starts only once a waiting run or the keeper has put its IP in the certificate. "
        "Keep wait on, or turn the keeper on.",
    )
    containers = {"spec.autoscalerOptions": autoscaler_options(spec)}
    for path, group in spec.groups_by_path().items():
        pod = f"{path}.template.spec"
        containers[f"{pod}.containers[0]"] = group.ray_container
        if any(volume["name"] == TLS_VOLUME for volume in group.pod_spec.get("volumes", ())):
            findings.refuse(f"{pod}.volumes", f"has one named {TLS_VOLUME}, like the generated one. Rename it.")
        if WAIT_FOR_CERTIFICATE in container_names(group.pod_spec):
            findings.refuse(pod, f"has a container named {WAIT_FOR_CERTIFICATE}, like the generated one. Rename it.")
    for path, container in containers.items():
        for name in sorted(TLS_VARIABLES.keys() & variable_names(container)):
            findings.refuse(f"{path}.env", f"sets {name}, which spec.tlsOptions generates. Remove one of the two.")
        if has_mount(container, TLS_VOLUME, TLS_PATH):
            findings.refuse(
                f"{path}.volumeMounts", f"uses {TLS_VOLUME} or {TLS_PATH}, which spec.tlsOptions needs. Choose another."
            )
