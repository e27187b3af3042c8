"""The `pod_monitor` setting, and the rules for it."""

from __future__ import annotations

import re

from ..._common.objects import Json
from ..findings import Findings
from ..schema import boolean, record, text, text_map
from .auth import auth_mode, own_token, uses_kubernetes_tokens
from .model import ClusterSpec

_SETTING = "pod_monitor"


def _stray(_value: object, path: str, findings: Findings) -> None:
    findings.refuse(path, "is not a known field. Use labels or interval.")


_FIELDS = record({"labels": text_map, "interval": text}, others=_stray)


def pod_monitor(spec: ClusterSpec, findings: Findings | None = None) -> Json | None:
    """Its `labels` and `interval`, where given; None if it is off."""
    given, findings = spec.settings.pod_monitor, findings or Findings()
    if isinstance(given, dict):
        fields: Json = _FIELDS(given, _SETTING, findings)
        return fields if given else None
    return {} if given and boolean(given, _SETTING, findings) else None


def check_pod_monitor(spec: ClusterSpec, findings: Findings) -> None:
    monitor = pod_monitor(spec, findings)
    if monitor is None:
        return
    if not re.fullmatch(r"([0-9]+(h|m|s|ms))+", monitor.get("interval", "1s")):
        findings.refuse(f"{_SETTING}.interval", "is not a duration. Write it like 30s or 1m.")
    own = own_token(spec.head.ray_container)
    is_elsewhere = uses_kubernetes_tokens(spec) or (own and "secretKeyRef" not in own.get("valueFrom", {}))
    if is_elsewhere and auth_mode(spec) != "disabled":
        findings.warn(
            _SETTING,
            "can give Prometheus only a token that is in a Secret, so Ray may refuse its scrapes. Name one in "
            "spec.authOptions.secretName.",
        )
