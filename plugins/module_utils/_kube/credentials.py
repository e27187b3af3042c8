"""Turns kubernetes.core's connection options into a Connection."""

from __future__ import annotations

import contextlib
import dataclasses
import ipaddress
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from .._common.errors import RayOpsError
from .connection import Connection, Identity, basic_auth, bearer, impersonation, in_cluster, read_file
from .kubeconfig import DEFAULT_PATH, from_kubeconfig


def connect(options: Mapping[str, Any]) -> Connection:
    given = {name: value for name, value in options.items() if value not in (None, "", [], {})}
    _refuse_halves(given)
    connection = _base(given)
    warnings = _settle_two_credentials(given, connection)
    changes: dict[str, Any] = {"host": given.get("host", connection.host)}
    changes["verify"] = given.get("validate_certs", connection.verify or "ca_cert" in given)
    if "ca_cert" in given:
        changes["ca"] = read_file(given["ca_cert"])
    if "impersonate_user" in given:
        changes["impersonation"] = impersonation(given["impersonate_user"], given.get("impersonate_groups"))
    if _has_identity(given):
        # The whole identity is replaced: a kubeconfig's client certificate would otherwise win over a token.
        identity = _identity(given)
        changes["identity"] = lambda _renew: identity
    connection = dataclasses.replace(connection, **changes)
    host = _as_url(connection.host)
    if not connection.verify:
        warnings.append(
            f"The certificate of {host} is not verified, so anyone on the way can read the credentials. Set ca_cert "
            "and turn validate_certs on."
        )
    return dataclasses.replace(
        connection,
        host=host,
        proxy=_proxy(host, given.get("proxy") or connection.proxy, given.get("no_proxy")),
        proxy_headers=_proxy_headers(given.get("proxy_headers", {})),
        warnings=tuple(warnings),
    )


def _as_url(host: str) -> str:
    return host.rstrip("/") if "://" in host else f"https://{host.rstrip('/')}"


def _settle_two_credentials(given: Mapping[str, Any], named: Connection) -> list[str]:
    """The token wins, as in kubernetes.core, but must not take a run to another server than the kubeconfig's."""
    if not (given.get("has_ambient_token") and ("kubeconfig" in given or "context" in given)):
        return []
    tokens, kubeconfigs = _as_url(given["host"]), _as_url(named.host)
    if tokens.lower().removesuffix(":443") != kubeconfigs.lower().removesuffix(":443"):
        raise RayOpsError(
            f"There are two credentials: K8S_AUTH_HOST and K8S_AUTH_API_KEY are for {tokens}, and the kubeconfig is "
            f"for {kubeconfigs}. Nothing was sent to either. Remove one; in AWX, launch with a credential of the "
            "template's own type."
        )
    return [f"There are two credentials for {tokens}. K8S_AUTH_API_KEY is used, and the kubeconfig's user is not."]


def _has_identity(given: Mapping[str, Any]) -> bool:
    return any(name in given for name in ("api_key", "username", "client_cert"))


def _refuse_halves(given: Mapping[str, Any]) -> None:
    """Half-given credentials must never fall back to whoever else the machine is logged in as."""
    pairs = [("username", "password"), ("client_cert", "client_key")]
    for present, missing in [*pairs, *[pair[::-1] for pair in pairs], ("impersonate_groups", "impersonate_user")]:
        if present in given and missing not in given:
            raise RayOpsError(f"{present} is set but {missing} is not. Set both, or neither.")
    if "kubeconfig" in given or "context" in given:
        return
    if "host" in given and not _has_identity(given):
        raise RayOpsError(
            "host (K8S_AUTH_HOST) is set without credentials. Set api_key, or client_cert and client_key, "
            "or name a kubeconfig."
        )
    if _has_identity(given) and "host" not in given:
        raise RayOpsError("Credentials are set without a server. Set host (K8S_AUTH_HOST), or name a kubeconfig.")


def _base(given: Mapping[str, Any]) -> Connection:
    named = "kubeconfig" in given or "context" in given
    if "host" in given and not named:
        return Connection(host=given["host"])
    source = given.get("kubeconfig") or os.environ.get("KUBECONFIG")
    pod = in_cluster() if not (named or source or os.path.exists(os.path.expanduser(DEFAULT_PATH))) else None
    return pod or from_kubeconfig(
        source or DEFAULT_PATH,
        given.get("context"),
        persist=bool(given.get("persist_config")),
        with_user=not _has_identity(given),
    )


def _identity(given: Mapping[str, Any]) -> Identity:
    pem = read_file(given["client_cert"]) + b"\n" + read_file(given["client_key"]) if "client_cert" in given else b""
    login = basic_auth(f"{given['username']}:{given['password']}") if "username" in given else ""
    return Identity(bearer(given["api_key"]) if "api_key" in given else login, pem)


def _proxy_headers(options: Mapping[str, Any]) -> dict[str, str]:
    headers = {
        "Proxy-Authorization": options.get("proxy_basic_auth") and basic_auth(options["proxy_basic_auth"]),
        "Authorization": options.get("basic_auth") and basic_auth(options["basic_auth"]),
        "User-Agent": options.get("user_agent"),
    }
    return {name: value for name, value in headers.items() if value}


def _proxy(host: str, named: str | None, no_proxy: str | None) -> str | None:
    try:
        url = urlsplit(host)
        name, port = url.hostname or "", url.port or 443
    except ValueError:
        raise RayOpsError(f"The server {host} is not a URL. Write it like https://example.com:6443.") from None

    def variable(key: str) -> str:
        return os.environ.get(key.upper()) or os.environ.get(key) or ""

    # Like kubectl: a proxy from the environment has the environment's exceptions, and is never used for loopback.
    exceptions = f"{no_proxy or ''},{'' if named else variable('no_proxy') + ',localhost,127.0.0.0/8,::1'}"
    if any(_excepts(entry.strip().lower(), name, port) for entry in exceptions.split(",") if entry.strip()):
        return None
    return named or variable(f"{url.scheme}_proxy") or None


def _excepts(entry: str, name: str, port: int) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(name) in ipaddress.ip_network(entry, strict=False)
    domain = entry.removesuffix(f":{port}").lstrip("*.")
    return entry == "*" or name == domain or name.endswith(f".{domain}")
