"""The fields of a RayService, and the rules that span them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._common.errors import ManifestError
from ..._common.objects import Json
from .. import kubernetes_schema as kubernetes
from .. import syntax
from ..findings import Findings, nested
from ..raycluster.exposure import is_serve_port
from ..raycluster.fields import METADATA, cluster_fields
from ..raycluster.model import ORIGIN_KIND_LABEL, ClusterSpec, Settings, cluster_spec
from ..raycluster.validate import validate_cluster
from ..schema import Rule, boolean, ignored, integer, one_of, record, text
from .serve_config import PATH as SERVE_CONFIG
from .serve_config import check_serve_config, serve_config, serve_config_text

KIND = "RayService"
CLUSTER_CONFIG = "spec.rayClusterConfig"
INCREMENTAL = "NewClusterWithIncrementalUpgrade"

_MAX_NAME_LENGTH = 47  # A cluster's name adds six characters.
_TIMEOUT_ANNOTATION = "ray.io/initializing-timeout"
_THRESHOLDS = ("serviceUnhealthySecondThreshold", "deploymentUnhealthySecondThreshold")
_DEFAULT_HTTP_PORT = 8000


def _no_effect(why: str) -> Rule:
    def rule(value: Any, path: str, findings: Findings) -> None:
        findings.warn(path, f"has no effect: {why}. Remove it.")

    return rule


def _old_serve_config(value: Any, path: str, findings: Findings) -> None:
    findings.refuse(path, "is the single-application form that Ray has dropped. Rewrite it as serveConfigV2.")


_SPEC = record(
    {
        "rayClusterConfig": cluster_fields,
        "serveConfigV2": serve_config_text,
        "serveConfig": _old_serve_config,
        "serveService": kubernetes.SERVICE,
        "upgradeStrategy": record(
            {
                "type": one_of("NewCluster", "None", INCREMENTAL),
                "clusterUpgradeOptions": record(
                    {
                        **dict.fromkeys(("maxSurgePercent", "stepSizePercent", "intervalSeconds"), integer),
                        "gatewayClassName": text,
                    }
                ),
            }
        ),
        "excludeHeadPodFromServeSvc": boolean,
        "rayClusterDeletionDelaySeconds": integer,
        "suspend": boolean,
        "managedBy": one_of("ray.io/kuberay-operator", "kueue.x-k8s.io/multikueue"),
        **dict.fromkeys(_THRESHOLDS, _no_effect("an unhealthy application never causes a new cluster")),
    },
    required=("rayClusterConfig", "serveConfigV2"),
)
_SERVICE = record(
    {
        "apiVersion": one_of("ray.io/v1", "ray.io/v1alpha1"),
        "kind": one_of(KIND),
        "metadata": METADATA,
        "spec": _SPEC,
        "status": ignored,
    },
    required=("spec",),
)


def read_service(document: Mapping[str, Any], findings: Findings) -> Json:
    """As much of the document as could be read. It is whole only if no problem was found."""
    service = _SERVICE(document, "", findings) or {}
    return {
        "apiVersion": "ray.io/v1",
        "kind": KIND,
        "metadata": service.get("metadata", {}),
        "spec": service.get("spec", {}),
    }


def validate_service(document: Json) -> tuple[str, ...]:
    """Return warnings, or raise a ManifestError that lists every problem."""
    findings, spec, metadata = Findings(), document["spec"], document["metadata"]
    name = metadata["name"]
    if len(name) > _MAX_NAME_LENGTH or not syntax.is_service_name(name):
        findings.refuse(
            "metadata.name",
            f"is not a valid name. Use at most {_MAX_NAME_LENGTH} lower-case letters, digits and dashes, "
            "starting with a letter and not ending with a dash.",
        )
    _check_upgrade_strategy(spec.get("upgradeStrategy", {}), findings)
    if spec.get("managedBy") == "kueue.x-k8s.io/multikueue":
        findings.refuse("spec.managedBy", "MultiKueue is not supported. Remove the field.")
    if spec.get("rayClusterDeletionDelaySeconds", 0) < 0:
        findings.refuse("spec.rayClusterDeletionDelaySeconds", "is negative. Give zero or more.")
    if _TIMEOUT_ANNOTATION in metadata.get("annotations", {}):
        findings.warn(f"metadata.annotations.{_TIMEOUT_ANNOTATION}", "has no effect. Use the option wait_timeout.")
    # The name has been judged above, and an option may still override the namespace.
    labels = {**metadata.get("labels", {}), ORIGIN_KIND_LABEL: KIND}
    stand_in = {**metadata, "name": "service", "namespace": None, "labels": labels}
    cluster = cluster_spec({"metadata": stand_in, "spec": spec["rayClusterConfig"]}, Settings())
    _check_cluster(cluster, findings)
    _check_serve_service(name, spec.get("serveService", {}), findings)
    config = serve_config(document)
    check_serve_config(config, findings)
    _check_proxies(spec, cluster, config, findings)
    return findings.conclude()


def in_cluster_config(message: str) -> str:
    return nested(CLUSTER_CONFIG, message)


def incremental_options(spec: Json) -> Json:
    """Empty unless the manifest asks for an upgrade in steps."""
    strategy = spec.get("upgradeStrategy", {})
    return dict(strategy.get("clusterUpgradeOptions", {})) if strategy.get("type") == INCREMENTAL else {}


def _check_upgrade_strategy(strategy: Json, findings: Findings) -> None:
    path, options = "spec.upgradeStrategy.clusterUpgradeOptions", strategy.get("clusterUpgradeOptions", {})
    if strategy.get("type") != INCREMENTAL:
        if options:
            findings.warn(path, f"has no effect unless the type is {INCREMENTAL}. Set that, or remove it.")
        return
    for field in ("stepSizePercent", "intervalSeconds"):
        if field not in options:
            findings.refuse(f"{path}.{field}", f"is missing. {INCREMENTAL} needs it.")
    for field in ("maxSurgePercent", "stepSizePercent"):
        if not 0 < options.get(field, 100) <= 100:
            findings.refuse(f"{path}.{field}", f"is {options[field]}, with which no upgrade could end. Give 1 to 100.")
    if options.get("intervalSeconds", 0) < 0:
        findings.refuse(f"{path}.intervalSeconds", "is negative. Give zero or more.")


def _check_cluster(cluster: ClusterSpec, findings: Findings) -> None:
    try:
        findings.warnings += map(in_cluster_config, validate_cluster(cluster))
    except ManifestError as error:
        findings.problems += map(in_cluster_config, error.problems)
    head, path = cluster.raw["headGroupSpec"], f"{CLUSTER_CONFIG}.headGroupSpec"
    head_service = head.get("headService", {})
    if head_service.get("metadata", {}).get("name"):
        findings.refuse(f"{path}.headService.metadata.name", "cannot be chosen: it is NAME-head-svc. Remove it.")
    if head.get("serviceType") == "ExternalName":
        findings.refuse(f"{path}.serviceType", "cannot lead to Pods. Use ClusterIP, NodePort or LoadBalancer.")
    elif head.get("serviceType", "ClusterIP") != "ClusterIP" and "type" not in head_service.get("spec", {}):
        findings.warn(
            f"{path}.serviceType",
            "is only the default type of the serve Service, so that the dashboard is not exposed with it. "
            "Set spec.serveService.spec.type instead, and headService.spec.type if the head is to be exposed too.",
        )
    if cluster.raw.get("authOptions", {}).get("enableK8sTokenAuth"):
        findings.refuse(f"{CLUSTER_CONFIG}.authOptions.enableK8sTokenAuth", "is not for a RayService. Remove it.")
    if cluster.suspended:
        findings.warn(f"{CLUSTER_CONFIG}.suspend", "has no effect. Set spec.suspend instead.")


def _check_serve_service(name: str, service: Json, findings: Findings) -> None:
    path, written = "spec.serveService", service.get("metadata", {}).get("name")
    if written and not syntax.is_service_name(written):
        findings.refuse(
            f"{path}.metadata.name",
            "is not valid. Use at most 63 lower-case letters, digits and dashes, from a letter.",
        )
    elif written == f"{name}-head-svc":
        findings.refuse(f"{path}.metadata.name", "is the name of the head Service. Choose another.")
    if service.get("spec", {}).get("type") == "ExternalName":
        findings.refuse(f"{path}.spec.type", "cannot lead to Pods. Use ClusterIP, NodePort or LoadBalancer.")
    if service.get("spec", {}).get("selector"):
        findings.warn(f"{path}.spec.selector", "has no effect: the Service selects the active cluster. Remove it.")


def http_port(config: Json) -> object:
    return _http_options(config).get("port", _DEFAULT_HTTP_PORT)


def _http_options(config: Json) -> Json:
    options = config.get("http_options")
    return options if isinstance(options, dict) else {}


def _served_ports(spec: Json, cluster: ClusterSpec) -> set[str]:
    """The container ports that the serve Service may lead to."""
    declared = cluster.head.ray_container.get("ports", ())
    numbers = {port.get("name"): port["containerPort"] for port in declared}
    of_head = cluster.raw["headGroupSpec"].get("headService", {}).get("spec", {}).get("ports", ())
    written = [*spec.get("serveService", {}).get("spec", {}).get("ports", ()), *filter(is_serve_port, of_head)]
    targets = [port.get("targetPort") or port["port"] for port in written]
    targets += [numbers.get("serve", _DEFAULT_HTTP_PORT), *(port["name"] for port in filter(is_serve_port, declared))]
    return {str(numbers.get(target, target)) for target in targets}


def _check_proxies(spec: Json, cluster: ClusterSpec, config: Json, findings: Findings) -> None:
    head_only = config.get("proxy_location") == "HeadOnly"
    if spec.get("excludeHeadPodFromServeSvc") and (head_only or not cluster.groups):
        findings.refuse(
            "spec.excludeHeadPodFromServeSvc", "leaves no Pod to take traffic, as only the head has a proxy. Remove it."
        )
    port = http_port(config)
    if str(_http_options(config).get("host")).startswith(("127.", "localhost", "::1")):
        findings.refuse(f"{SERVE_CONFIG}.http_options.host", "can be reached only from its own Pod. Remove it.")
    if str(port) not in _served_ports(spec, cluster):
        findings.refuse(
            f"{SERVE_CONFIG}.http_options.port",
            f"is {port}, where the serve Service does not lead. In each group's Ray container, declare a port named "
            "serve with that number.",
        )
        return
    for path, group in cluster.groups_by_path().items():
        declared = {item.get("name"): item["containerPort"] for item in group.ray_container.get("ports", ())}
        if (group.is_head or not head_only) and str(declared.get("serve", _DEFAULT_HTTP_PORT)) != str(port):
            findings.warn(
                in_cluster_config(f"{path}.template.spec.containers[0].ports"),
                f"has no port named serve with the number of {SERVE_CONFIG}.http_options.port, so Services and "
                "probes look for Serve in the wrong place. Make them agree.",
            )
