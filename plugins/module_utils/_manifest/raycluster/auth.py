"""What a manifest says about authentication, and the rules for it."""

from __future__ import annotations

from ..._common.objects import Json
from ..findings import Findings
from ..version import ray_release
from .images import running_release
from .model import ClusterSpec

MODE_VARIABLE = "RAY_AUTH_MODE"
TOKEN_VARIABLE = "RAY_AUTH_TOKEN"
TOKEN_PATH_VARIABLE = "RAY_AUTH_TOKEN_PATH"


def auth_mode(spec: ClusterSpec) -> str:
    """Either "token" or "disabled"; empty leaves each Ray version its default."""
    return _written_mode(spec) or ("token" if spec.settings.implied_token else "")


def _written_mode(spec: ClusterSpec) -> str:
    return str(spec.raw["authOptions"].get("mode", "token")) if "authOptions" in spec.raw else ""


def named_secret(spec: ClusterSpec) -> str:
    return str(spec.raw.get("authOptions", {}).get("secretName", ""))


def uses_kubernetes_tokens(spec: ClusterSpec) -> bool:
    return bool(spec.raw.get("authOptions", {}).get("enableK8sTokenAuth"))


def own_token(container: Json) -> Json | None:
    """The variable by which the user gives this container a token. Ray prefers the token to the path."""
    variables = {variable["name"]: variable for variable in container.get("env", ())}
    return variables.get(TOKEN_VARIABLE) or variables.get(TOKEN_PATH_VARIABLE)


def check_auth(spec: ClusterSpec, findings: Findings) -> None:
    mode = _written_mode(spec)
    release = ray_release(spec.ray_version)
    if mode == "token" and release and release < (2, 52):
        findings.refuse("spec.authOptions", "tokens need Ray 2.52 or later. Raise spec.rayVersion, or remove this.")
    elif mode == "token" and (running_release(spec) or (2, 52)) < (2, 52):
        findings.warn(
            "spec.authOptions",
            "has no effect, so the dashboard is open: the head's image names a Ray before 2.52. Use a later one.",
        )
    if mode == "disabled" and named_secret(spec):
        findings.warn("spec.authOptions.secretName", "is not used, because mode is disabled. Remove one of the two.")
    if uses_kubernetes_tokens(spec):
        path = "spec.authOptions.enableK8sTokenAuth"
        if mode != "token":
            findings.refuse(path, "needs token mode. Set spec.authOptions.mode to token.")
        if named_secret(spec):
            findings.refuse(path, "cannot be combined with secretName. Remove one of the two.")
        if release and release < (2, 55):
            findings.refuse(path, "needs Ray 2.55 or later. Raise spec.rayVersion, or remove this.")
    elif mode != "disabled":
        _check_own_tokens(spec, findings)


def _check_own_tokens(spec: ClusterSpec, findings: Findings) -> None:
    head_token = own_token(spec.head.ray_container)
    for path, group in spec.groups_by_path().items():
        token = own_token(group.ray_container)
        env_path = f"{path}.template.spec.containers[0].env"
        if token and not head_token and not named_secret(spec):
            findings.warn(env_path, "sets a token, but the head gets a generated one. Set it on the head too.")
        elif not token and head_token and head_token["name"] == TOKEN_PATH_VARIABLE:
            findings.warn(env_path, f"has no token, but the head sets {TOKEN_PATH_VARIABLE}. Set it here too.")
        elif not token and not head_token and not _written_mode(spec) and _may_import_token(group.ray_container):
            findings.warn(
                f"{env_path}From",
                f"loses to the generated token if its Secret holds {TOKEN_VARIABLE}. "
                "If so, name that key under env; if not, write spec.authOptions to end this warning.",
            )


def _may_import_token(container: Json) -> bool:
    sources = container.get("envFrom", ())
    return any("secretRef" in source and TOKEN_VARIABLE.startswith(source.get("prefix", "")) for source in sources)
