"""The fields of a RayJob, and the rules that span them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._common.errors import ManifestError
from ..._common.objects import Json
from .. import syntax
from ..findings import Findings, nested
from ..limits import check_fits_a_record
from ..parse import parse_documents
from ..raycluster.fields import METADATA, cluster_fields
from ..raycluster.kueue import QUEUE
from ..raycluster.model import ORIGIN_KIND_LABEL, Settings, cluster_spec
from ..raycluster.validate import validate_cluster
from ..schema import (
    anything,
    boolean,
    ignored,
    integer,
    list_of,
    map_of,
    number,
    one_of,
    record,
    text,
    text_map,
)
from .runtime_env import RUNTIME_ENV, check_installers

SELECTOR_KEY = "ray.io/cluster"
_MAX_NAME_LENGTH = 47  # Leaves room for the suffix of its cluster's name.
_POLICY = one_of("DeleteNone", "DeleteWorkers", "DeleteCluster", "DeleteSelf")


def _embedded(rule: Any) -> Any:
    """For YAML or JSON inside a string. It is stored as sorted JSON, so that its layout is no change."""

    def read(value: Any, path: str, findings: Findings) -> str | None:
        try:
            if not isinstance(value, Mapping):
                value = next(iter(parse_documents(text(value, path, findings) or "", Findings())), None)
            check_fits_a_record(value)
        except ManifestError as error:
            findings.refuse(path, f"cannot be read. {error}")
            return None
        mapping = rule(value, path, findings) if value is not None else None
        return json.dumps(mapping, sort_keys=True) if mapping else None

    return read


_RULE = record(
    {
        "policy": _POLICY,
        "condition": record(
            {"jobStatus": one_of("SUCCEEDED", "FAILED"), "jobDeploymentStatus": one_of("Failed"), "ttlSeconds": integer}
        ),
    },
    required=("policy", "condition"),
)
_COUNTS = ("backoffLimit", "ttlSecondsAfterFinished", "activeDeadlineSeconds", "preRunningDeadlineSeconds")
JOB_SPEC = record(
    {
        "entrypoint": text,
        "submissionMode": one_of("K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode"),
        "rayClusterSpec": cluster_fields,
        "clusterSelector": text_map,
        "jobId": text,
        "runtimeEnvYAML": _embedded(RUNTIME_ENV),
        "metadata": text_map,
        "entrypointNumCpus": number,
        "entrypointNumGpus": number,
        "entrypointResources": _embedded(map_of(number)),
        **dict.fromkeys(_COUNTS, integer),
        "shutdownAfterJobFinishes": boolean,
        "deletionStrategy": record(
            {
                **dict.fromkeys(("onSuccess", "onFailure"), record({"policy": _POLICY}, required=("policy",))),
                "deletionRules": list_of(_RULE),
            }
        ),
        "suspend": boolean,
        "submitterPodTemplate": map_of(anything),
        "submitterConfig": map_of(anything),
        "managedBy": one_of("ray.io/kuberay-operator", "kueue.x-k8s.io/multikueue"),
    }
)
_JOB = record(
    {
        "apiVersion": one_of("ray.io/v1", "ray.io/v1alpha1"),
        "kind": one_of("RayJob"),
        "metadata": METADATA,
        "spec": JOB_SPEC,
        "status": ignored,
    },
    required=("spec",),
)


def read_job(document: Mapping[str, Any], findings: Findings) -> Json:
    job = _JOB(document, "", findings) or {}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": job.get("metadata", {}),
        "spec": job.get("spec", {}),
    }


def runtime_env_of(spec: Json) -> Json:
    return dict(json.loads(spec.get("runtimeEnvYAML", "{}")))


def validate_job(document: Json, settings: Settings | None = None) -> tuple[str, ...]:
    findings, spec, name = Findings(), document["spec"], document["metadata"].get("name", "")
    if len(name) > _MAX_NAME_LENGTH or not syntax.is_service_name(name):
        rule = f"at most {_MAX_NAME_LENGTH} lower-case letters, digits and dashes, starting with a letter"
        findings.refuse("metadata.name", f"is not a valid name. Use {rule}.")
    for field in _COUNTS:
        lowest = 1 if "Deadline" in field else 0
        if spec.get(field, lowest) < lowest:
            findings.refuse(f"spec.{field}", f"is too low. Give {lowest} or more.")
    if spec.get("managedBy", "").startswith("kueue"):
        findings.refuse("spec.managedBy", "MultiKueue needs KubeRay's operator. Remove the field.")
    _check_submission(spec, findings)
    _check_cleanup(spec, findings)
    _check_cluster(document, settings or Settings(), findings)
    return findings.conclude()


def _check_submission(spec: Json, findings: Findings) -> None:
    if spec.get("submissionMode") == "InteractiveMode":
        findings.refuse(
            "spec.submissionMode",
            "InteractiveMode leaves the submission to a person. Remove it and give an entrypoint; the working_dir "
            "option uploads a local folder.",
        )
    elif not spec.get("entrypoint", "").strip():
        findings.refuse("spec.entrypoint", "is missing. Give the command to run.")
    for field in ("submitterPodTemplate", "submitterConfig"):
        if field in spec:
            findings.warn(f"spec.{field}", "has no effect: the job is submitted over HTTP, with no submitter Pod.")
    if not syntax.is_label_value(spec.get("jobId", "")):
        findings.refuse(
            "spec.jobId", "is not a valid id. Use at most 63 letters, digits, dashes, dots and underscores."
        )
    runtime_env = runtime_env_of(spec)
    check_installers(runtime_env, "spec.runtimeEnvYAML", findings)
    folder = runtime_env.get("working_dir", "")
    if folder.startswith("/"):
        findings.warn(
            "spec.runtimeEnvYAML.working_dir",
            "is taken as a folder in the image: the job starts there and imports from there, so workers need it too. "
            "To upload a local folder, use the working_dir option.",
        )
    elif folder and "://" not in folder:
        findings.refuse(
            "spec.runtimeEnvYAML.working_dir",
            "is not a URL, an absolute path in the image or a local folder. Correct it, or use the working_dir option.",
        )


def _check_cleanup(spec: Json, findings: Findings) -> None:
    strategy, path = spec.get("deletionStrategy", {}), "spec.deletionStrategy"
    rules = strategy.get("deletionRules", ())
    legacy = [strategy[outcome].get("policy") for outcome in ("onSuccess", "onFailure") if outcome in strategy]
    policies = {*legacy, *(rule.get("policy") for rule in rules)}
    if (legacy and rules) or len(legacy) == 1:
        findings.refuse(path, "needs either deletionRules, or both onSuccess and onFailure. Give one of the two forms.")
    for index, rule in enumerate(rules):
        condition = rule["condition"]
        if ("jobStatus" in condition) == ("jobDeploymentStatus" in condition) or condition.get("ttlSeconds", 0) < 0:
            findings.refuse(
                f"{path}.deletionRules[{index}].condition",
                "needs either jobStatus or jobDeploymentStatus, and a ttlSeconds of 0 or more. Correct it.",
            )
    if spec.get("shutdownAfterJobFinishes") and (rules or "DeleteNone" in legacy):
        findings.refuse("spec.shutdownAfterJobFinishes", "contradicts spec.deletionStrategy. Remove one of the two.")
    if spec.get("ttlSecondsAfterFinished") and not (spec.get("shutdownAfterJobFinishes") or legacy):
        findings.refuse(
            "spec.ttlSecondsAfterFinished", "delays a cleanup, and there is none. Set shutdownAfterJobFinishes."
        )
    if "clusterSelector" in spec and policies & {"DeleteCluster", "DeleteWorkers"}:
        findings.refuse(path, "would delete from a cluster that is not the job's. Use DeleteSelf or DeleteNone.")
    if "clusterSelector" in spec and spec.get("shutdownAfterJobFinishes"):
        findings.warn("spec.shutdownAfterJobFinishes", "has no effect: the selected cluster is not the job's.")
    if "DeleteWorkers" in policies and spec.get("rayClusterSpec", {}).get("enableInTreeAutoscaling"):
        findings.refuse(path, "DeleteWorkers cannot be combined with autoscaling. Use DeleteCluster.")


def _check_cluster(document: Json, settings: Settings, findings: Findings) -> None:
    spec = document["spec"]
    if "clusterSelector" in spec:
        if not syntax.is_service_name(spec["clusterSelector"].get(SELECTOR_KEY, "")):
            findings.refuse("spec.clusterSelector", f"needs the key {SELECTOR_KEY}. Give it a cluster's name.")
        for key in spec["clusterSelector"].keys() - {SELECTOR_KEY}:
            findings.warn(f"spec.clusterSelector.{key}", f"has no effect: only {SELECTOR_KEY} is read.")
        if "rayClusterSpec" in spec:
            findings.warn("spec.rayClusterSpec", "has no effect beside clusterSelector. Remove one of the two.")
        if QUEUE in document["metadata"].get("labels", {}):
            findings.warn(f"metadata.labels.{QUEUE}", "is not used: the job makes no Pod. Queue its cluster instead.")
        return
    if "rayClusterSpec" not in spec:
        findings.refuse("spec.rayClusterSpec", "is missing. Add it, or name a running cluster in the cluster option.")
        return
    if spec["rayClusterSpec"].get("suspend"):
        findings.refuse("spec.rayClusterSpec.suspend", "would keep the job from starting. Use spec.suspend.")
    labels = {**document["metadata"].get("labels", {}), ORIGIN_KIND_LABEL: "RayJob"}
    metadata = {**document["metadata"], "name": "job", "namespace": None, "labels": labels}
    try:
        found, into = (
            validate_cluster(cluster_spec({"metadata": metadata, "spec": spec["rayClusterSpec"]}, settings)),
            findings.warnings,
        )
    except ManifestError as error:
        found, into = error.problems, findings.problems
    into += [nested("spec.rayClusterSpec", line) for line in found]
