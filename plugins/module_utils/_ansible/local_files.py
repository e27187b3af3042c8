"""The files on the control node that a job, a cron job or a service runs from."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import secrets_in
from .._engine.context import Context
from .._manifest.rayjob.runtime_env import is_url
from .._manifest.rayjob.spec import runtime_env_of
from .._manifest.rayservice.serve_config import serve_config
from .._ray.jobs import LocalCode
from .._ray.local_code import find, local_code
from .session import Session


def with_local_folder(session: Session, spec: Json) -> tuple[Json, str | None]:
    """The folder to upload, from the option or else the runtime environment, and the spec without the latter's."""
    runtime_env, folder = runtime_env_of(spec), session.params["working_dir"]
    written = runtime_env.get("working_dir", "")
    if not folder and written and not written.startswith("/"):
        found = find(written, _search_path(session))
        folder = os.path.abspath(found) if found else None
    if folder:
        runtime_env.pop("working_dir", None)
    spec = {key: value for key, value in spec.items() if key != "runtimeEnvYAML"}
    return {**spec, **({"runtimeEnvYAML": json.dumps(runtime_env, sort_keys=True)} if runtime_env else {})}, folder


def note_local_folder(session: Session, context: Context, folder: str | None) -> None:
    if folder and not session.params["working_dir"]:
        context.notes.append(f"The runtime environment's working_dir is the local folder {folder}.")


def read_local_code(
    session: Session, folder: str | None, spec: Json, outputs: Sequence[str | None] = ()
) -> LocalCode | None:
    """Leaves out `outputs`, or saving them would change the folder, and the next run would start the job anew."""
    runtime_env = runtime_env_of(spec)
    excludes = list(runtime_env.get("excludes", ()))
    for output in filter(None, outputs if folder else ()):
        inside = os.path.relpath(os.path.realpath(output), os.path.realpath(folder or ""))
        if inside == ".":
            raise RayOpsError(
                "artifacts_dest is the working_dir, so the job's files would count as new code. Give another folder."
            )
        excludes += [] if inside.partition("/")[0] == ".." else ["/" + re.sub(r"([][*?\\])", r"\\\1", inside)]
    code = local_code(runtime_env, folder, excludes, _search_path(session), session.warnings)
    session.scrubber.add(secrets_in(code.runtime_env) if code else ())
    session.plan.asks("code", code and code.public_digest())
    return code


def read_service_code(session: Session, document: Json | None) -> LocalCode | None:
    """The folder from the option, or else the one relative path that every application has as its working_dir."""
    applications = serve_config(document).get("applications") if document else None
    written = [one.get("runtime_env") if isinstance(one, dict) else None for one in _list_in(applications)]
    runtime_envs = [one if isinstance(one, dict) else {} for one in written]
    paths, folder = {str(one.get("working_dir") or "/") for one in runtime_envs}, session.params["working_dir"]
    if not folder and len(paths) == 1 and not (path := paths.pop()).startswith("/") and not is_url(path):
        folder = find(path, _search_path(session))
    if not folder:
        return None
    excludes = [str(pattern) for one in runtime_envs for pattern in _list_in(one.get("excludes"))]
    code = local_code({}, os.path.abspath(folder), excludes, (), session.warnings)
    session.scrubber.add(code.credentials() if code else ())
    session.plan.asks("code", code and code.public_digest())
    return code


def _list_in(value: object) -> list[Any]:
    """The manifest is yet to be validated."""
    return value if isinstance(value, list) else []


def _search_path(session: Session) -> list[str]:
    folders: list[str] | None = session.params["search_path"]
    return ["."] if folders is None else folders
