"""The local files of a job's runtime environment, which are read and packed as `ray job submit` does it."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._common.errors import ManifestError, RayOpsError
from .._common.objects import Json
from .._manifest.findings import Findings
from .._manifest.limits import MAX_BYTES
from .._manifest.parse import parse_documents
from .._manifest.rayjob.runtime_env import is_url
from .._manifest.schema import anything, map_of
from .jobs import LocalCode
from .package import content_digest, pack

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-r\s*|--requirement[=\s]+)(?![/$]|\w+://)(\S+)")
_MOST_LINES = 20_000
_MOST_INCLUDES = 10


def find(path: str, folders: Sequence[str]) -> Path | None:
    """With no folders this is not the control node, and no path means a local file."""
    candidates = (Path(folder, os.path.expanduser(path)) for folder in folders)
    return next((candidate for candidate in candidates if os.path.exists(candidate)), None)


def local_code(
    runtime_env: Json, working_dir: str | None, excludes: Sequence[str], folders: Sequence[str], warnings: list[str]
) -> LocalCode | None:
    """A relative path is looked for in `working_dir`, then in `folders`. None if nothing is local."""
    package = pack(working_dir, excludes) if working_dir else b""
    with tempfile.TemporaryDirectory() as unpacked:
        root = working_dir
        if working_dir and os.path.isfile(working_dir) and runtime_env.keys() & {"pip", "uv", "conda", "py_modules"}:
            root = unpacked
            with zipfile.ZipFile(io.BytesIO(package)) as zipped:
                zipped.extractall(unpacked)
        reader = _Reader(root, folders, runtime_env.get("excludes", ()), warnings, is_unpacked=root == unpacked)
        fields = {key: value for key, value in reader.fields(runtime_env).items() if value != runtime_env.get(key)}
    # A job with only a working_dir keeps the digest that earlier releases stored.
    digest = content_digest(package) if package else ""
    uploads = {f"_ray_pkg_{digest}.zip": package} if package else {}
    whole = {**fields, "working_dir": f"gcs://_ray_pkg_{digest}.zip"} if package else fields
    if fields:
        digest = hashlib.sha256(json.dumps([whole, reader.digests], sort_keys=True).encode()).hexdigest()[:32]
    return LocalCode(digest, whole, {**uploads, **reader.uploads}) if whole else None


@dataclass
class _Reader:
    working_dir: str | None
    folders: Sequence[str]
    excludes: Sequence[str]
    warnings: list[str]
    #: Then what lies beside `working_dir` is anybody's temporary file.
    is_unpacked: bool
    uploads: dict[str, bytes] = field(default_factory=dict)
    digests: list[str] = field(default_factory=list)

    def fields(self, runtime_env: Json) -> Json:
        fields: Json = {tool: self._packages(tool, runtime_env[tool]) for tool in ("pip", "uv") if tool in runtime_env}
        conda = runtime_env.get("conda")
        if isinstance(conda, str) and conda.endswith((".yml", ".yaml")):
            fields["conda"] = self._conda(conda)
        if "py_modules" in runtime_env:
            found = {item: item if is_url(item) else self._module(item) for item in runtime_env["py_modules"]}
            fields["py_modules"] = list(filter(None, found.values()))
            in_image = [os.path.dirname(item.rstrip("/")) for item, uri in found.items() if not uri]
            if in_image:
                variables = runtime_env.get("env_vars", {})
                path = ":".join([*in_image, variables.get("PYTHONPATH", "${PYTHONPATH}")])
                fields["env_vars"] = {**variables, "PYTHONPATH": path}
        return fields

    def _locate(self, key: str, path: str) -> Path | None:
        """None for a path in the image, where Ray itself reads a list of packages."""
        is_outside = os.path.isabs(path) or (self.is_unpacked and os.path.normpath(path).partition("/")[0] == "..")
        inside = [self.working_dir] if self.working_dir and not is_outside else []
        found = find(path, [*inside, *self.folders])
        if not found and not os.path.isabs(path):
            beside = ", beside the playbook or in the current folder" if self.folders else ", as a delegated task needs"
            raise RayOpsError(
                f"spec.runtimeEnvYAML.{key}: there is no {path} in working_dir{beside}. Correct the path; one "
                "in the image has to be absolute."
            )
        if not found:
            self.warnings.append(f"spec.runtimeEnvYAML.{key}: {path} is not local, so it is taken to be in the image.")
        return found

    def _packages(self, tool: str, given: Any) -> Any:
        if isinstance(given, dict):
            return {**given, "packages": self._packages(tool, given["packages"])}
        if not isinstance(given, str):
            return given
        found = self._locate(tool, given)
        return _requirements(tool, found) if found else given

    def _conda(self, path: str) -> Any:
        found, findings = self._locate("conda", path), Findings()
        if not found:
            return path
        try:
            document = next(iter(parse_documents(_read("conda", found), findings)), None)
            environment = map_of(anything)(document, path, findings)
            findings.conclude()
        except ManifestError as error:
            raise RayOpsError(f"spec.runtimeEnvYAML.conda: {path} is no conda environment. {error}") from None
        return environment

    def _module(self, path: str) -> str:
        """Its URI once it is uploaded; empty if it is in the image."""
        found = self._locate("py_modules", path)
        if not found:
            return ""
        name = os.path.basename(os.path.abspath(found))
        if found.suffix == ".whl":
            content = _read("py_modules", found)
            self.digests.append(hashlib.sha256(content).hexdigest())
        else:
            content = _as_module(found, name, self.excludes)
            name = f"_ray_pkg_{content_digest(content)}.zip"
        self.uploads[name] = content
        return f"gcs://{name}"


def _read(key: str, path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RayOpsError(f"spec.runtimeEnvYAML.{key}: cannot read {path}: {error.strerror}. Correct it.") from error


def _requirements(tool: str, path: Path) -> list[str]:
    """The lines themselves, since Ray keeps an environment for as long as its list is the same."""
    lines, characters = [], 0
    for count, line in enumerate(_lines(tool, path, 0)):
        characters += len(line)
        if count > _MOST_LINES or characters > MAX_BYTES:
            raise RayOpsError(f"spec.runtimeEnvYAML.{tool}: {path.name} expands to too much. Include each file once.")
        lines += [line] if line else []
    return lines


def _lines(tool: str, path: Path, depth: int) -> Iterator[str]:
    """With an empty one for each file, so that those count too."""
    if depth > _MOST_INCLUDES:
        raise RayOpsError(f"spec.runtimeEnvYAML.{tool}: {path.name} includes itself. Remove that line.")
    content = _read(tool, path)
    text = re.sub(r"\\\r?\n", " ", content.decode(json.detect_encoding(content), "replace"))
    yield ""
    for line in filter(None, (_COMMENT.sub("", line).strip() for line in text.splitlines())):
        included = _INCLUDE.fullmatch(line)
        yield from _lines(tool, path.parent / included[1], depth + 1) if included else [line]


def _as_module(path: Path, name: str, excludes: Sequence[str]) -> bytes:
    """Ray puts the archive's top on the Python path, so the module is one level down."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as module:
        if path.is_dir():
            with zipfile.ZipFile(io.BytesIO(pack(str(path), excludes))) as packed:
                for info in packed.infolist():
                    content, info.filename = packed.read(info), f"{name}/{info.filename}"
                    module.writestr(info, content)
        elif path.suffix == ".py":
            module.writestr(zipfile.ZipInfo(name), _read("py_modules", path))
        else:
            raise RayOpsError(f"spec.runtimeEnvYAML.py_modules: {name} is no module. Give a folder, a .py or a wheel.")
    return buffer.getvalue()
