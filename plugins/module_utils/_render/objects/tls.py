"""Mutual TLS: cert-manager's objects, which make a CA and one certificate for each node type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.tls import uses_tls
from ..labels import cluster_labels, object_metadata
from ..names import head_fqdn

_NODE_TYPES = ("head", "worker")


def node_secret_name(spec: ClusterSpec, node_type: str) -> str:
    return f"ray-{node_type}-secret-{spec.name}"


def tls_secret_names(spec: ClusterSpec) -> list[str]:
    """The Secrets that cert-manager writes. It leaves them behind when their Certificates go."""
    if not uses_tls(spec):
        return []
    return [_ca_secret_name(spec), *(node_secret_name(spec, node_type) for node_type in _NODE_TYPES)]


def render_certificates(spec: ClusterSpec, addresses: Mapping[str, Sequence[str]]) -> list[Json]:
    if not uses_tls(spec):
        return []
    root, issuer = f"ray-selfsigned-issuer-{spec.name}", f"ray-ca-issuer-{spec.name}"
    authority = {
        **_issued(spec, root, _ca_secret_name(spec), days=3650, renew_days=30),
        "isCA": True,
        "commonName": f"ray-ca-{spec.name}",
        "privateKey": {"algorithm": "RSA", "size": 4096},
    }
    objects = [
        _object(spec, "Issuer", root, "selfsigned-issuer", {"selfSigned": {}}),
        _object(spec, "Certificate", f"ray-ca-certificate-{spec.name}", "ca-certificate", authority),
        _object(spec, "Issuer", issuer, "ca-issuer", {"ca": {"secretName": _ca_secret_name(spec)}}),
    ]
    for node_type in _NODE_TYPES:
        leaf = {
            **_issued(spec, issuer, node_secret_name(spec, node_type), days=90, renew_days=15),
            "dnsNames": ["localhost", head_fqdn(spec)] if node_type == "head" else ["localhost"],
            "ipAddresses": sorted({"127.0.0.1", *filter(None, addresses.get(node_type, ()))}),
            "usages": ["digital signature", "key encipherment", "server auth", "client auth"],
        }
        objects.append(
            _object(spec, "Certificate", f"ray-{node_type}-cert-{spec.name}", f"{node_type}-certificate", leaf)
        )
    return objects


def _ca_secret_name(spec: ClusterSpec) -> str:
    """With the UID, so that a later cluster of the same name does not inherit the CA."""
    return f"{spec.name}-ca-secret-{spec.uid[:8]}".rstrip("-")


def _issued(spec: ClusterSpec, issuer: str, secret: str, days: int, renew_days: int) -> Json:
    return {
        "issuerRef": {"group": "cert-manager.io", "kind": "Issuer", "name": issuer},
        "secretName": secret,
        "secretTemplate": {"labels": cluster_labels(spec)},
        # Spelt as Go prints a duration, so that a round trip through a webhook is no change.
        "duration": f"{days * 24}h0m0s",
        "renewBefore": f"{renew_days * 24}h0m0s",
    }


def _object(spec: ClusterSpec, kind: str, name: str, component: str, body: Json) -> Json:
    metadata = object_metadata(spec, name, {"app.kubernetes.io/component": component})
    return {"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": metadata, "spec": body}
