"""Finds the manifests in files and folders. What it passes over could be pruned, so anything doubtful is an error."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._common.errors import ManifestError, RayOpsError
from .findings import Findings
from .load import documents_of
from .mistaken import advice_for

MOST_FILES, MOST_ENTRIES, MOST_BYTES = 5000, 100_000, 32 * 2**20
_ENDINGS = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
_SMALLER = "Give the folder that holds only the manifests, or split it into sets."


class File(NamedTuple):
    #: As messages name it.
    label: str
    #: Where its relative paths start; empty for what is no file.
    folder: str
    documents: Sequence[Any] = ()
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()


def read_sources(paths: Sequence[str], read_file: Callable[[str], bytes]) -> list[File]:
    """A file that two of the paths lead to is read once."""
    found = {os.path.realpath(file): file for path in paths for file in _files_at(path)}
    if len(found) > MOST_FILES:
        raise RayOpsError(f"src has {len(found):,} YAML and JSON files, and the limit is {MOST_FILES:,}. {_SMALLER}")
    if sum(map(_size, found.values())) > MOST_BYTES:
        raise RayOpsError(f"src has more than {MOST_BYTES // 2**20} MiB of YAML and JSON. {_SMALLER}")
    return [parsed(_label(path), os.path.dirname(os.path.abspath(path)), read_file(path)) for path in found.values()]


def parsed(label: str, folder: str, source: Any) -> File:
    findings = Findings()
    try:
        documents = documents_of(source, findings)
    except ManifestError as error:
        return File(label, folder, problems=error.problems)
    if os.path.basename(label).lower() in _KUSTOMIZATIONS:
        return _kustomization(File(label, folder), documents)
    for number, document in enumerate(documents, start=1):
        if not (isinstance(document, Mapping) and isinstance(document.get("kind"), str)):
            findings.refuse(f"document {number}", f"is not a Kubernetes object. {advice_for(document)}")
    return File(label, folder, documents, findings.problems, findings.warnings)


def _kustomization(file: File, documents: Sequence[Any]) -> File:
    """One that only lists the files beside it changes nothing."""
    fields = documents[0] if documents and isinstance(documents[0], Mapping) else {}
    resources = fields.get("resources") if isinstance(fields.get("resources"), list) else []
    elsewhere = [one for one in map(str, resources or ()) if ".." in one or not Path(file.folder, one).exists()]
    if not elsewhere and fields.keys() <= {"apiVersion", "kind", "metadata", "resources"}:
        return file._replace(warnings=["is passed over. All manifests in the folder are applied, listed there or not."])
    return file._replace(
        problems=[
            "changes or adds to the manifests beside it, which would be applied without that. Pipe the output of "
            "`kubectl kustomize FOLDER` to the playbook, with - as the source."
        ]
    )


def _files_at(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return

    def refuse(error: OSError) -> None:
        raise RayOpsError(f"Cannot read the folder {error.filename} of src: {error.strerror}. Correct its rights.")

    seen, entries = set(), 0
    for folder, folders, names in os.walk(path, onerror=refuse, followlinks=True):
        entries += len(folders) + len(names)
        if entries > MOST_ENTRIES:
            raise RayOpsError(f"The folder {path} of src has more than {MOST_ENTRIES:,} files. {_SMALLER}")
        seen.add(os.path.realpath(folder))
        # Editors' locks and copies are hidden or have another ending, as in .#a.yaml, a.yaml~ and a.yaml.orig.
        visible = (name for name in sorted(folders) if not name.startswith("."))
        folders[:] = [name for name in visible if os.path.realpath(os.path.join(folder, name)) not in seen]
        manifests = (name for name in sorted(names) if name.lower().endswith(_ENDINGS) and name[0] not in ".#~")
        yield from (os.path.join(folder, name) for name in manifests)


def _size(path: str) -> int:
    """Reading it says what is wrong."""
    with contextlib.suppress(OSError):
        return os.path.getsize(path)
    return 0


def _label(path: str) -> str:
    return min(os.path.relpath(path), path, key=len)
