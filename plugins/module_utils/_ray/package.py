"""Packs a local folder for Ray, leaving out what `ray job submit` would."""

from __future__ import annotations

import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .._common.errors import RayOpsError

#: The most that Ray's dashboard takes in one request.
MAX_BYTES = 100 * 2**20
_ALWAYS_LEFT_OUT = frozenset({".git", ".venv", "venv", "__pycache__"})
_IGNORE_FILES = (".gitignore", ".rayignore")

#: Given a path, True if it is ignored, False if it is brought back with "!", None if nothing is said.
_Rule = Callable[[Path], "bool | None"]


def pack(source: str, excludes: Sequence[str] = ()) -> bytes:
    """The same files give the same bytes, whatever their times. Of a zip file, only `excludes` are left out."""
    root = Path(source)
    try:
        if root.is_file() and zipfile.is_zipfile(root):
            _check_size(root.stat().st_size, root, root)
            _check_readable(root)
            return _without(root, _rule(root, excludes)) if excludes else root.read_bytes()
        if not root.is_dir():
            raise RayOpsError(f"working_dir {source} is not a folder or a zip file. Correct the path.")
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as zipped:
            for path in _walk(root, [], _rule(root, excludes), {root.resolve()}):
                info = zipfile.ZipInfo(path.relative_to(root).as_posix())
                info.external_attr = (0o100755 if os.access(path, os.X_OK) else 0o100644) << 16
                _check_size(path.stat().st_size // 5, root, path)
                zipped.writestr(info, path.read_bytes(), zipfile.ZIP_DEFLATED)
                _check_size(buffer.tell(), root, path)
        return buffer.getvalue()
    except OSError as error:
        raise RayOpsError(
            f"Cannot read {error.filename} in working_dir: {error.strerror}. Ignore it, or fix that."
        ) from error


def content_digest(package: bytes) -> str:
    """Of names and contents, not of the compressed bytes, which differ between builds of zlib."""
    digest = hashlib.sha256()
    with zipfile.ZipFile(io.BytesIO(package)) as zipped:
        for name in sorted(zipped.namelist()):
            digest.update(hashlib.sha256(name.encode()).digest() + hashlib.sha256(zipped.read(name)).digest())
    return digest.hexdigest()[:32]


def _without(archive: Path, excludes: _Rule) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(archive) as given, zipfile.ZipFile(buffer, "w") as kept:
        for info in given.infolist():
            if not excludes(archive / info.filename):
                kept.writestr(info, given.read(info))
    return buffer.getvalue()


def _check_readable(archive: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as zipped:
            is_readable = zipped.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        is_readable = False
    if not is_readable:
        raise RayOpsError(f"working_dir {archive} is damaged or encrypted. Make it again, or give a folder.")


def _check_size(size: int, root: Path, at: Path) -> None:
    if size > MAX_BYTES:
        raise RayOpsError(
            f"working_dir {root} packs to more than {MAX_BYTES // 2**20} MiB, Ray's limit, at {at.name}. "
            "List large files in a .rayignore."
        )


def _walk(folder: Path, inherited: list[_Rule], excludes: _Rule, above: set[Path]) -> Iterator[Path]:
    files = [folder / name for name in _IGNORE_FILES if (folder / name).is_file()]
    lines = [line for file in files for line in file.read_text("utf-8-sig", "replace").splitlines()]
    # As in git, the nearest ignore file that says something decides.
    rules = [_rule(folder, lines), *inherited]
    for path in sorted(folder.iterdir()):
        verdicts = (rule(path) for rule in rules)
        if path.name in _ALWAYS_LEFT_OUT or excludes(path) or next((v for v in verdicts if v is not None), False):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from _walk(path, rules, excludes, {*above, path.resolve()})


def _rule(folder: Path, lines: Sequence[str]) -> _Rule:
    if not lines:
        return lambda _path: None
    try:
        import pathspec
    except ImportError as error:
        raise RayOpsError(
            "Ignore files and excludes need the Python package pathspec, on the control node and on a host that the "
            "task is delegated to. Run: pip install pathspec"
        ) from error
    try:
        patterns = pathspec.GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise RayOpsError(f"An ignore pattern for {folder} is not valid: {error}. Correct it.") from error
    return lambda path: patterns.check_file(path.relative_to(folder).as_posix() + "/" * path.is_dir()).include
