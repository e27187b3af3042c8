"""Picks a context as kubectl does, and has the `kubernetes` package log in with its token file, password or provider.

Given whole kubeconfigs, the package takes the last file's current context, ignores impersonation, copies keys to
files that outlive an Ansible worker, and goes on anonymously when a user is missing or a plugin fails.
"""

from __future__ import annotations

import base64
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .._common.errors import ManifestError, RayOpsError
from .._common.objects import Json
from .._manifest.findings import Findings
from .._manifest.parse import parse_documents
from .._manifest.scalar import Scalar
from .connection import Connection, Identity, bearer, impersonation, read_file
from .exec_plugin import ExecPlugin

DEFAULT_PATH = "~/.kube/config"
_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_CA, _CERTIFICATE = "certificate-authority", ("client-certificate", "client-key")
_PATH_FIELDS = (_CA, *_CERTIFICATE, "tokenFile")
_LOGIN_FIELDS = ("auth-provider", "tokenFile", "token", "username", "password")
_CHECK = "Check it with kubectl config view."


def is_inline(source: Any) -> bool:
    """Whether it is a kubeconfig itself, and not the paths of some."""
    is_text = isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{"))
    return is_text or isinstance(source, Mapping)


def from_kubeconfig(source: Any, context: str | None, *, persist: bool, with_user: bool) -> Connection:
    if isinstance(source, list):
        if any(not isinstance(path, str) or is_inline(path) for path in source):
            raise RayOpsError("kubeconfig is a list, but not of paths. Give paths, or one kubeconfig by itself.")
        source = os.pathsep.join(source)
    elif isinstance(source, str) and is_inline(source):
        source = _parse(source.encode(), "The inline kubeconfig")
    inline = isinstance(source, Mapping)
    where = "the inline kubeconfig" if inline else f"the kubeconfig {source}"
    try:
        merged = _merge([(source, Path.cwd())] if inline else _read_all(str(source)))
        context = context or merged["current-context"]
        chosen = _entry(merged, "contexts", context, where)
        cluster = _entry(merged, "clusters", chosen.get("cluster"), where)
        user = _entry(merged, "users", chosen["user"], where) if with_user and chosen.get("user") else {}
        saved_in = source if persist and not inline and "auth-provider" in user else None
        ca, certificate, key = _content(cluster, _CA), *(_content(user, field) for field in _CERTIFICATE)
        if bool(certificate) != bool(key):
            raise RayOpsError(
                f"Cannot use {where}: its user has only one of a client certificate and its key. {_CHECK}"
            )
        pem = certificate + b"\n" + key if key else b""
        identity = _login(str(context), user, pem, saved_in, where)
        if "exec" in user and identity(False) == Identity():
            identity = ExecPlugin(user["exec"], {**cluster, f"{_CA}-data": base64.b64encode(ca).decode()})
        return Connection(
            host=cluster["server"].strip(),
            identity=identity,
            namespace=chosen.get("namespace"),
            verify=not cluster.get("insecure-skip-tls-verify"),
            ca=ca,
            tls_server_name=cluster.get("tls-server-name"),
            proxy=cluster.get("proxy-url"),
            impersonation=impersonation(*map(user.get, ("as", "as-groups", "as-uid", "as-user-extra"))),
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        # The error's own words might quote a credential.
        raise RayOpsError(f"Cannot use {where}: it is not a valid kubeconfig. {_CHECK}") from None


def _read_all(paths: str) -> list[tuple[Any, Path]]:
    found = [Path(path).expanduser().absolute() for path in paths.split(os.pathsep) if path]
    found = [path for path in found if path.exists()]
    if not found:
        raise RayOpsError(
            f"No kubeconfig at {paths}. Set kubeconfig or KUBECONFIG, or host and api_key, to reach a cluster."
        )
    return [(_parse(read_file(path), f"The kubeconfig {path}"), path.parent) for path in found]


def _parse(content: bytes, what: str) -> Any:
    try:
        documents = parse_documents(content, Findings())
    except ManifestError as error:
        raise RayOpsError(f"{what} {str(error).removeprefix('The manifest ').partition('. ')[0]}. {_CHECK}") from None
    return _typed(next(filter(None, documents), {}))


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return value.value if isinstance(value, Scalar) else value


def _merge(files: list[tuple[Any, Path]]) -> Json:
    """The first file to say something wins, and paths are relative to the file that they are in."""
    merged: Json = {"current-context": "", **{section: {} for section in _SECTIONS}}
    for config, folder in files:
        merged["current-context"] = merged["current-context"] or config.get("current-context")
        for section, key in _SECTIONS.items():
            for item in config.get(section) or ():
                entry = {field: value for field, value in (item.get(key) or {}).items() if value}
                entry.update({field: str(folder / entry[field]) for field in _PATH_FIELDS if entry.get(field)})
                if os.sep in (entry.get("exec") or {}).get("command", ""):
                    entry["exec"] = {**entry["exec"], "command": str(folder / entry["exec"]["command"])}
                merged[section].setdefault(str(item["name"]), entry)
    return merged


def _entry(merged: Json, section: str, name: Any, where: str) -> Json:
    if str(name) in merged[section]:
        entry: Json = merged[section][str(name)]
        return entry
    lacks = f"{_SECTIONS[section]} {name}" if name else f"current {_SECTIONS[section]}"
    has = ", ".join(list(merged[section])[:10]) or "none"
    raise RayOpsError(f"Cannot use {where}: it has no {lacks} (it has: {has}). Set context, or correct the file.")


def _content(entry: Json, field: str) -> bytes:
    if f"{field}-data" in entry:
        return base64.b64decode(entry[f"{field}-data"])
    return read_file(entry[field]) if field in entry else b""


def _login(context: str, user: Json, pem: bytes, saved_in: str | None, where: str) -> Callable[[bool], Identity]:
    """Logs in again when the server refuses, since a token file may have been rewritten."""
    login = {field: user[field] for field in _LOGIN_FIELDS if field in user}
    if login.keys() <= {"token"}:
        written = Identity(bearer(login["token"]) if login else "", pem)
        return lambda _renew: written
    if "tokenFile" in login:
        login.pop("token", None)  # kubectl prefers the file, which may be fresher.
    try:
        from kubernetes import client, config  # 0.3 s of CPU, which other credentials need not pay.
    except ImportError as error:
        raise RayOpsError("This kubeconfig needs the Python package kubernetes. Run: pip install kubernetes") from error
    entries = {"cluster": {"server": ""}, "user": login, "context": {"cluster": context, "user": context}}
    alone = {section: [{"name": context, key: entries[key]}] for section, key in _SECTIONS.items()}
    loaded, renewing = client.Configuration(), threading.Lock()

    def identity(renew: bool) -> Identity:
        with renewing:
            try:
                if renew or not loaded.api_key:
                    load = config.load_kube_config if saved_in else config.load_kube_config_from_dict
                    load(saved_in or alone, context, loaded)
                elif loaded.refresh_api_key_hook:
                    loaded.refresh_api_key_hook(loaded)
                header = next(iter(loaded.api_key.values()))
            except Exception as error:  # noqa: BLE001 - each provider has errors of its own, which may quote a token
                source = login.get("tokenFile", f"the user of context {context}")
                raise RayOpsError(
                    f"Cannot use {where}: {source} gave no token ({type(error).__name__}). Log in again with kubectl."
                ) from None
        return Identity(bearer(header) if header.startswith("Bearer ") else header, pem)

    return identity
