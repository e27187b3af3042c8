"""Where the API server is and how to prove who we are, with no dependency on how that was found."""

from __future__ import annotations

import base64
import os
import ssl
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from .._common.errors import RayOpsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

Headers = tuple[tuple[str, str], ...]


class Identity(NamedTuple):
    authorization: str = ""
    #: A client certificate and its key.
    pem: bytes = b""


class Proxy(NamedTuple):
    scheme: str
    host: str
    port: int
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Connection:
    host: str
    #: Called for every request, so that short-lived credentials are renewed; with True after the server refused them.
    identity: Callable[[bool], Identity] = field(default=lambda _renew: Identity(), repr=False)
    namespace: str | None = None
    verify: bool = True
    ca: bytes = b""
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    proxy_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    impersonation: Headers = ()
    #: For the user, about how these credentials were put together.
    warnings: tuple[str, ...] = ()

    def headers(self, identity: Identity) -> Headers:
        return (
            (("Authorization", identity.authorization), *self.impersonation)
            if identity.authorization
            else self.impersonation
        )

    def tls_context(self, identity: Identity) -> ssl.SSLContext:
        # Not create_default_context: since Python 3.13 it demands extensions that many cluster CAs lack.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        what = "The CA certificate"
        try:
            if not self.verify:
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            elif self.ca:
                context.load_verify_locations(cadata=self.ca.decode("ascii", "ignore"))
                context.verify_flags |= getattr(ssl, "VERIFY_X509_PARTIAL_CHAIN", 0)
            else:
                context.load_default_certs()
            if identity.pem:
                what = "The client certificate or its key"
                with tempfile.NamedTemporaryFile() as file:
                    file.write(identity.pem)
                    file.flush()
                    context.load_cert_chain(file.name, password="")
        except (OSError, ValueError) as error:
            raise RayOpsError(f"{what} cannot be loaded: {error}. Give it in PEM form, with no passphrase.") from None
        return context

    def http_proxy(self) -> Proxy | None:
        if not self.proxy:
            return None
        try:
            url = urlsplit(self.proxy if "://" in self.proxy else f"http://{self.proxy}")
            port = url.port or {"http": 80, "https": 443}.get(url.scheme, 0)
        except ValueError:
            port = 0
        if not port or url.scheme not in ("http", "https") or not url.hostname:
            raise RayOpsError("The proxy is not an HTTP proxy's URL. Write it like http://proxy.example.com:3128.")
        login = (
            {"Proxy-Authorization": basic_auth(unquote(f"{url.username}:{url.password or ''}"))} if url.username else {}
        )
        return Proxy(url.scheme, url.hostname, port, {**login, **self.proxy_headers})


def bearer(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise RayOpsError("The token holds a line break or a character that no token has. Copy it again.")
    return token if token.startswith("Bearer ") else f"Bearer {token}"


def basic_auth(user_and_password: str) -> str:
    return "Basic " + base64.b64encode(user_and_password.encode()).decode()


def impersonation(
    user: str | None,
    groups: Sequence[str] | None,
    uid: str | None = None,
    extra: Mapping[str, Sequence[str]] | None = None,
) -> Headers:
    headers = [("Impersonate-User", user), ("Impersonate-Uid", uid), *(("Impersonate-Group", g) for g in groups or ())]
    headers += [
        (f"Impersonate-Extra-{quote(key, safe='')}", value) for key, values in (extra or {}).items() for value in values
    ]
    return tuple((name, value) for name, value in headers if value)


def read_file(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise RayOpsError(
            f"Cannot read {path}, which the credentials need: {error.strerror}. Correct the path."
        ) from None


def in_cluster(folder: Path = SERVICE_ACCOUNT) -> Connection | None:
    """The Pod's own ServiceAccount, or None outside a Pod."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host or not (folder / "token").exists():
        return None
    return Connection(
        host=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        identity=lambda _renew: Identity(bearer(read_file(folder / "token").decode())),
        namespace=read_file(folder / "namespace").decode().strip(),
        ca=read_file(folder / "ca.crt"),
    )
