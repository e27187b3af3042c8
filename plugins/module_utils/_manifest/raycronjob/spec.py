"""The fields of a RayCronJob, and the rules that span them."""

from __future__ import annotations

import importlib.resources
import importlib.util
import time
import zoneinfo
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._common.errors import ManifestError
from ..._common.objects import Json
from .. import syntax
from ..findings import Findings, nested
from ..raycluster.fields import METADATA
from ..raycluster.model import Settings
from ..raycluster.validate import check_labels
from ..rayjob.spec import JOB_SPEC, validate_job
from ..schema import boolean, ignored, one_of, record, text
from .schedule import parse_schedule

_MAX_NAME_LENGTH = 36  # Leaves room for the suffixes of its jobs and their clusters.
_SPEC = record(
    {"schedule": text, "timeZone": text, "jobTemplate": JOB_SPEC, "suspend": boolean},
    required=("schedule", "jobTemplate"),
)
_CRON_JOB = record(
    {
        "apiVersion": one_of("ray.io/v1"),
        "kind": one_of("RayCronJob"),
        "metadata": METADATA,
        "spec": _SPEC,
        "status": ignored,
    },
    required=("spec",),
)


def read_cron_job(document: Mapping[str, Any], findings: Findings) -> Json:
    read = _CRON_JOB(document, "", findings) or {}
    metadata, spec = read.get("metadata", {}), read.get("spec", {})
    return {"apiVersion": "ray.io/v1", "kind": "RayCronJob", "metadata": metadata, "spec": spec}


def validate_cron_job(document: Json, settings: Settings | None = None) -> tuple[str, ...]:
    findings, spec, name = Findings(), document["spec"], document["metadata"].get("name", "")
    if len(name) > _MAX_NAME_LENGTH or not syntax.is_service_name(name):
        rule = f"at most {_MAX_NAME_LENGTH} lower-case letters, digits and dashes, starting with a letter"
        findings.refuse("metadata.name", f"is not a valid name. Use {rule}.")
    check_labels(document["metadata"].get("labels", {}), "metadata.labels", findings)
    try:
        if "TZ=" in spec["schedule"]:
            raise ValueError("has a time zone, which belongs in spec.timeZone")
        parse_schedule(spec["schedule"]).after(time.time())
    except ValueError as error:
        findings.refuse("spec.schedule", f"{error}. For example, '30 2 * * 1-5' is half past two on weekdays.")
    if "timeZone" in spec and not zone_rules(spec["timeZone"]):
        findings.refuse(
            "spec.timeZone",
            "is not a time zone that this host knows. Give a name such as Europe/Berlin, or install tzdata.",
        )
    _check_template(spec["jobTemplate"], settings, findings)
    return findings.conclude()


def _check_template(template: Json, settings: Settings | None, findings: Findings) -> None:
    try:
        found, into = validate_job({"metadata": {"name": "job"}, "spec": template}, settings), findings.warnings
    except ManifestError as error:
        found, into = error.problems, findings.problems
    into += [nested("spec.jobTemplate", line) for line in found]
    if template.get("suspend"):
        findings.refuse("spec.jobTemplate.suspend", "would keep every job from starting. Use spec.suspend.")
    if "clusterSelector" not in template and not template.keys() & {"shutdownAfterJobFinishes", "deletionStrategy"}:
        findings.warn(
            "spec.jobTemplate.shutdownAfterJobFinishes",
            "is not set, so a finished job's cluster runs until history_limit removes the job.",
        )


def zone_rules(name: str) -> bytes:
    """The zone's TZif file, from where `zoneinfo` would read it. Empty if there is none."""
    folders: list[Any] = [*map(Path, zoneinfo.TZPATH)]
    folders += [importlib.resources.files("tzdata") / "zoneinfo"] if importlib.util.find_spec("tzdata") else []
    files = [folder / name for folder in folders] if name in zoneinfo.available_timezones() else []
    return next((file.read_bytes() for file in files if file.is_file()), b"")
