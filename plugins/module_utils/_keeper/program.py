"""Packs the keeper, and the engine that it imports, as a zip file that Python runs."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import inspect
import io
import re
import zipfile
from functools import lru_cache
from pathlib import PurePosixPath

_ROOT = __name__.rsplit(".", 2)[0]
_IMPORT = re.compile(r"^\s*from (\.+[\w.]*) import \(?([\w, ]*)", re.MULTILINE)


@lru_cache(maxsize=1)
def sources() -> dict[str, str]:
    """By path in the zip file. Read through the import system, since a module runs from a zip file itself."""
    # Named so that Ansible ships it with the module. Only here, since Ansible compiles what is imported on each run.
    from . import main

    files = {"__main__.py": "from rayops._keeper.main import main\n\nmain()\n"}
    pending = [main.__name__]
    while pending:
        module = importlib.import_module(pending.pop())
        path = PurePosixPath("rayops", *module.__name__[len(_ROOT) :].split(".")).with_suffix(".py")
        if str(path) in files:
            continue
        files[str(path)] = inspect.getsource(module)
        files.update({f"{folder}/__init__.py": "" for folder in path.parents if folder.name})
        for relative, names in _IMPORT.findall(files[str(path)]):
            target = importlib.util.resolve_name(relative, module.__name__.rpartition(".")[0])
            is_package = hasattr(importlib.import_module(target), "__path__")
            pending += [f"{target}.{one.split()[0]}" for one in names.split(",")] if is_package else [target]
    return dict(sorted(files.items()))


def digest() -> str:
    return hashlib.sha256(repr(sources()).encode()).hexdigest()[:16]


def archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for path, source in sources().items():
            zipped.writestr(zipfile.ZipInfo(path), source, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
