"""The certificate with which the keeper answers autoscalers. A task makes and renews it."""

from __future__ import annotations

import base64
from datetime import datetime, timedelta, timezone
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json

_LIFETIME = timedelta(days=3650)


def fresh_certificate(data: Json, host: str, now: float) -> Json:
    """New data for the Secret, or none while more than half of the certificate's life is left.

    A renewal keeps the key and the authority's name, so each side may pick it up in its own time.
    """
    try:
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec
    except ImportError as error:
        raise RayOpsError(
            "Autoscaling needs the Python package cryptography on the host that runs the module. Install it."
        ) from error
    today, pem = datetime.fromtimestamp(now, timezone.utc), serialization.Encoding.PEM
    key: Any
    try:
        key = serialization.load_pem_private_key(base64.b64decode(data["tls.key"]), None)
        x509.load_pem_x509_certificate(base64.b64decode(data["ca.crt"]))
        x509.load_pem_x509_certificate(base64.b64decode(data["tls.crt"]))
        if float(base64.b64decode(data["renew-at"])) > now:
            return {}
    except (KeyError, ValueError):
        key = ec.generate_private_key(ec.SECP256R1())
    authority = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rayops-keeper authority")])

    def signed(subject: Any, *extensions: Any) -> bytes:
        start, serial = today - timedelta(days=1), x509.random_serial_number()
        builder = x509.CertificateBuilder(authority, subject, key.public_key(), serial, start, today + _LIFETIME)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(key, hashes.SHA256()).public_bytes(pem)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
    files = {
        "tls.key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        "ca.crt": signed(
            authority,
            x509.BasicConstraints(ca=True, path_length=0),
            signs_certificates,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        ),
        "tls.crt": signed(
            x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rayops-keeper")]),
            x509.SubjectAlternativeName([x509.DNSName(host)]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()),
        ),
        "renew-at": str(int(now + _LIFETIME.total_seconds() / 2)).encode(),
    }
    return {name: base64.b64encode(content).decode() for name, content in files.items()}
