"""Rules that span fields, checked before anything is written."""

from __future__ import annotations

from collections.abc import Mapping

from .. import syntax
from ..findings import Findings
from ..kubernetes_schema import RESOURCES
from .auth import check_auth
from .autoscaling import check_autoscaling
from .collector import check_collector
from .disruption import check_disruption_budget
from .exposure import check_exposure
from .fault_tolerance import check_fault_tolerance
from .images import check_images
from .model import HEAD_GROUP, MAX_REPLICAS, ORIGIN_KIND_LABEL, ClusterSpec, GroupSpec
from .monitoring import check_pod_monitor
from .network_policy import check_network_policy
from .scheduling import check_scheduling
from .start_params import check_start_params
from .template import check_template
from .tls import check_tls
from .unsupported import check_supported

_MAX_PODS = 100_000
_MAX_NAME_LENGTH = 53  # Leaves room for the suffixes of the Services.
_NAME_RULE = "lower-case letters, digits and dashes, starting with a letter and not ending with a dash"
_LABEL_RULE = "at most 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end"
_FEATURE_CHECKS = (
    check_auth,
    check_autoscaling,
    check_collector,
    check_disruption_budget,
    check_pod_monitor,
    check_exposure,
    check_fault_tolerance,
    check_images,
    check_network_policy,
    check_scheduling,
    check_supported,
    check_tls,
)


def validate_cluster(spec: ClusterSpec) -> tuple[str, ...]:
    """Return warnings, or raise a ManifestError that lists every problem."""
    findings = Findings()
    for check in (_check_names, _check_settings, _check_group_names, _check_size, _check_origin, *_FEATURE_CHECKS):
        check(spec, findings)
    for path, group in spec.groups_by_path().items():
        _check_counts(group, path, findings)
        check_template(group, path, findings)
        check_start_params(spec, group, path, findings)
        check_labels(group.template_metadata.get("labels", {}), f"{path}.template.metadata.labels", findings)
        check_labels(group.labels, f"{path}.labels", findings)
    return findings.conclude()


def _check_names(spec: ClusterSpec, findings: Findings) -> None:
    if len(spec.name) > _MAX_NAME_LENGTH or not syntax.is_service_name(spec.name):
        findings.refuse("metadata.name", f"is not a valid name. Use at most {_MAX_NAME_LENGTH} {_NAME_RULE}.")
    if not syntax.is_dns_label(spec.namespace):
        findings.refuse("metadata.namespace", "is not valid. Use at most 63 lower-case letters, digits and dashes.")
    check_labels(spec.labels, "metadata.labels", findings)
    path = "spec.headGroupSpec.headService.metadata"
    service = spec.raw["headGroupSpec"].get("headService", {}).get("metadata", {})
    if service.get("name") and not syntax.is_service_name(service["name"]):
        findings.refuse(f"{path}.name", f"is not a valid name. Use at most 63 {_NAME_RULE}.")
    check_labels(service.get("labels", {}), f"{path}.labels", findings)


def _check_settings(spec: ClusterSpec, findings: Findings) -> None:
    if not syntax.is_dns_name(spec.settings.cluster_domain):
        findings.refuse("cluster_domain", "is not a DNS name. Write it like cluster.local.")
    if spec.settings.wait_for_gcs_resources is not None:
        RESOURCES(spec.settings.wait_for_gcs_resources, "wait_for_gcs_resources", findings)


def _check_group_names(spec: ClusterSpec, findings: Findings) -> None:
    seen = set()
    for index, group in enumerate(spec.groups):
        path = f"spec.workerGroupSpecs[{index}].groupName"
        if group.name == HEAD_GROUP:
            findings.refuse(path, f"{HEAD_GROUP} is the name of the head's group. Choose another.")
        elif not group.name or not syntax.is_label_value(group.name):
            findings.refuse(path, f"is not a valid name. Use {_LABEL_RULE}.")
        elif group.name in seen:
            findings.refuse(path, "is also the name of an earlier group. Give each group its own.")
        elif group.hosts > 1 and len(group.name) > 57:
            findings.refuse(path, "is too long for the replica-name label of a multi-host group. Use 57 characters.")
        seen.add(group.name)


def _check_size(spec: ClusterSpec, findings: Findings) -> None:
    if 1 + spec.worker_pods > _MAX_PODS:
        findings.refuse("spec.workerGroupSpecs", f"asks for more than {_MAX_PODS} Pods. Lower replicas or numOfHosts.")


def _check_origin(spec: ClusterSpec, findings: Findings) -> None:
    if spec.upgrade_strategy and spec.labels.get(ORIGIN_KIND_LABEL) in ("RayJob", "RayService"):
        findings.refuse("spec.upgradeStrategy.type", "is not for the cluster of a RayJob or a RayService. Remove it.")


def _check_counts(group: GroupSpec, path: str, findings: Findings) -> None:
    counts = (
        ("replicas", group.replicas, 0),
        ("minReplicas", group.min_replicas, 0),
        ("maxReplicas", group.max_replicas, 0),
        ("numOfHosts", group.hosts, 1),
    )
    for field, count, lowest in counts:
        if not lowest <= count <= MAX_REPLICAS:
            findings.refuse(f"{path}.{field}", f"is out of range. Give a number from {lowest} to {MAX_REPLICAS}.")
    if group.min_replicas > group.max_replicas:
        findings.refuse(f"{path}.minReplicas", "is above maxReplicas. Lower it, or raise maxReplicas.")
    elif group.replicas > group.max_replicas:
        findings.warn(f"{path}.replicas", f"is above maxReplicas, so {group.max_replicas} is used. Raise maxReplicas.")
    elif 0 < group.replicas < group.min_replicas:  # Zero is also what an omitted count reads as.
        findings.warn(f"{path}.replicas", f"is below minReplicas, so {group.min_replicas} is used. Lower minReplicas.")


def check_labels(labels: Mapping[str, str], path: str, findings: Findings) -> None:
    for key, value in labels.items():
        if not syntax.is_label_key(key):
            findings.refuse(f"{path}.{key}", f"is not a valid label key. After any DNS prefix, use {_LABEL_RULE}.")
        elif not syntax.is_label_value(value):
            findings.refuse(f"{path}.{key}", f"has a value that a label cannot hold. Use {_LABEL_RULE}.")
