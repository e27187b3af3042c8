"""Names of generated objects."""

from __future__ import annotations

import hashlib
import re

from .._manifest.raycluster.model import ClusterSpec, GroupSpec
from .auth import TOKEN_KEY, token_variable

_STEM_LENGTH = 50  # With "-worker-" and five more characters, a Pod's name still fits a host name.


def shortened(name: str, limit: int) -> str:
    """A name that is too long ends in its own hash, so that two long names stay different."""
    if len(name) <= limit:
        return name
    return f"{name[: max(limit - 7, 1)].rstrip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def pod_prefix(spec: ClusterSpec, group: GroupSpec) -> str:
    """A Pod's name, but for its last five characters."""
    if group.is_head:
        return f"{spec.name[:_STEM_LENGTH]}-head-"
    # A group's name is a label value, which allows more than a host name does.
    stem = re.sub(r"[^a-z0-9]", "-", f"{spec.name}-{group.name}".lower())
    return f"{stem[:_STEM_LENGTH]}-worker-"


def default_head_service_name(spec: ClusterSpec) -> str:
    return f"{spec.name}-head-svc"


def head_service_name(spec: ClusterSpec) -> str:
    written = spec.raw["headGroupSpec"].get("headService", {}).get("metadata", {}).get("name")
    return written or default_head_service_name(spec)


def head_fqdn(spec: ClusterSpec) -> str:
    return f"{head_service_name(spec)}.{spec.namespace}.svc.{spec.settings.cluster_domain}"


def token_secret_name(spec: ClusterSpec) -> str | None:
    """The Secret, generated or named, whose `auth_token` is the head's token; None if there is no such Secret."""
    reference = (token_variable(spec) or {}).get("valueFrom", {}).get("secretKeyRef", {})
    return reference.get("name") if reference.get("key") == TOKEN_KEY else None
