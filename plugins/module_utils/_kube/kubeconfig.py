"""Reads kubeconfigs as kubectl does.

The `kubernetes` package merges them in another order, ignores impersonation, and goes on anonymously when a user
is missing or a plugin fails. It is used only for the older `auth-provider` logins.
"""

from __future__ import annotations

import base64
import binascii
import dataclasses
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .connection import Connection, Identity, basic_auth, bearer, impersonation, read_file
from .exec_plugin import ExecPlugin

DEFAULT_PATH = "~/.kube/config"
_SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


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
        chosen = _entry(merged, "contexts", context or merged["current-context"], where)
        cluster = _entry(merged, "clusters", chosen.get("cluster"), where)
        user = _entry(merged, "users", chosen["user"], where) if with_user and chosen.get("user") else {}
        connection = Connection(
            host=cluster["server"].strip(),
            namespace=chosen.get("namespace") or None,
            verify=not cluster.get("insecure-skip-tls-verify"),
            ca=_content(cluster, "certificate-authority"),
            tls_server_name=cluster.get("tls-server-name") or None,
            proxy=cluster.get("proxy-url") or None,
            impersonation=impersonation(
                user.get("as"), user.get("as-groups"), user.get("as-uid"), user.get("as-user-extra")
            ),
        )
        if user.get("auth-provider"):
            return dataclasses.replace(
                connection, identity=_auth_provider(source, context or merged["current-context"], persist)
            )
        return dataclasses.replace(connection, identity=_identity(user, cluster, where))
    except (AttributeError, KeyError, TypeError, binascii.Error):
        # The error's own words might quote a credential.
        raise RayOpsError(
            f"Cannot use {where}: it is not a valid kubeconfig. Check it with kubectl config view."
        ) from None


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
        import yaml
    except ImportError as error:
        raise RayOpsError("Reading a kubeconfig needs the Python package PyYAML. Run: pip install PyYAML") from error
    try:
        return yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}
    except yaml.YAMLError:
        raise RayOpsError(f"{what} is not valid YAML. Check it with kubectl config view.") from None


def _merge(files: list[tuple[Any, Path]]) -> Json:
    """The first file to say something wins, and paths are relative to the file that they are in."""
    merged: Json = {"current-context": "", **{section: {} for section in _SECTIONS}}
    for config, folder in files:
        merged["current-context"] = merged["current-context"] or config.get("current-context")
        for section, key in _SECTIONS.items():
            for item in config.get(section) or ():
                entry = dict(item.get(key) or {})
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
    if entry.get(f"{field}-data"):
        return base64.b64decode(entry[f"{field}-data"])
    return read_file(entry[field]) if entry.get(field) else b""


def _identity(user: Json, cluster: Json, where: str) -> Callable[[bool], Identity]:
    certificate, key = _content(user, "client-certificate"), _content(user, "client-key")
    if bool(certificate) != bool(key):
        raise RayOpsError(
            f"Cannot use {where}: its user has only one of a client certificate and its key. Add the other."
        )
    pem = certificate + b"\n" + key if key else b""
    if user.get("tokenFile"):
        return lambda _renew: Identity(bearer(read_file(user["tokenFile"]).decode(errors="replace")), pem)
    if user.get("exec") and not (user.get("token") or pem):
        return ExecPlugin(
            user["exec"],
            {
                **cluster,
                "certificate-authority-data": base64.b64encode(_content(cluster, "certificate-authority")).decode(),
            },
        )
    login = basic_auth(f"{user['username']}:{user.get('password', '')}") if user.get("username") else ""
    fixed = Identity(bearer(user["token"]) if user.get("token") else login, pem)
    return lambda _renew: fixed


def _auth_provider(source: Any, context: str, persist: bool) -> Callable[[bool], Identity]:
    loaded, renewing = SimpleNamespace(api_key={}, refresh_api_key_hook=None), threading.Lock()

    def identity(renew: bool) -> Identity:
        with renewing:
            try:
                if renew or not loaded.api_key:
                    from kubernetes import config

                    if isinstance(source, Mapping):
                        config.load_kube_config_from_dict(dict(source), context, loaded, persist_config=False)
                    else:
                        config.load_kube_config(source, context, loaded, persist_config=persist)
                elif loaded.refresh_api_key_hook:
                    loaded.refresh_api_key_hook(loaded)
                return Identity(str(next(iter(loaded.api_key.values()))))
            except Exception as error:  # noqa: BLE001 - each provider has errors of its own
                raise RayOpsError(
                    f"The auth-provider of context {context} gave no token ({type(error).__name__}). Log in again "
                    "with kubectl, and check that the Python package kubernetes is installed."
                ) from None

    return identity
