"""The objects in a set of files, and which of them needs which."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._common.errors import ManifestError
from .._common.objects import Json, Ref
from .findings import Findings
from .load import RAY_KINDS, load_others, metadata_of
from .mistaken import warn_of_placeholders
from .parse import parse_documents
from .schema import as_text
from .sources import File
from .syntax import is_dns_name

#: By the field that names one, the kinds that have to be there before a Pod or a job.
_NAMED_BY: dict[object, str] = {
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "ConfigMap"),
    **dict.fromkeys(("secret", "secretName", "secretRef", "secretKeyRef", "imagePullSecrets"), "Secret"),
    **dict.fromkeys(("serviceAccountName", "serviceAccount"), "ServiceAccount"),
    "claimName": "PersistentVolumeClaim",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
    "clusterSelector": "RayCluster",
    # These say the kind themselves.
    **dict.fromkeys(("roleRef", "subjects"), ""),
}
#: Those that expose or guard a cluster, which its checks have to see.
_ABOUT_A_CLUSTER = ("Service", "Ingress", "Route", "HTTPRoute", "PodDisruptionBudget")
_GENERATED_NAME = re.compile(r"-(head|serve)-svc$")


class Entry(NamedTuple):
    """One object. One of the four kinds is as it was written, and any other is normalised."""

    ref: Ref
    document: Json
    file: File

    @property
    def is_ray(self) -> bool:
        return self.ref.kind in RAY_KINDS

    @property
    def title(self) -> str:
        return f"{self.ref.kind} {self.ref.name}"

    @property
    def job_spec(self) -> Mapping[str, Any]:
        """Empty unless it is a job or a cron job."""
        spec = _within(self.document, "spec")
        return {"RayJob": spec, "RayCronJob": _within(spec, "jobTemplate")}.get(self.ref.kind, {})

    @property
    def selected_cluster(self) -> str:
        return as_text(_within(self.job_spec, "clusterSelector").get("ray.io/cluster")) or ""


class Repository:
    def __init__(self, files: Sequence[File], namespace: str | None) -> None:
        """Raises ManifestError. `namespace` is the option."""
        self.entries: dict[Ref, Entry] = {}
        #: Those that hold no document.
        self.empty_files: list[str] = []
        self._findings = Findings()
        code = {folder for file in files for folder in _code_folders(file)}
        for file in files:
            holder = next((folder for folder in code if f"{file.folder}/".startswith(folder)), None)
            if not holder:
                self._add(file)
            elif any(_is_ray(document) for document in file.documents):
                self._findings.refuse(
                    file.label,
                    f"is in {holder}, which is a working_dir, so any edit of it would count as new code. Move the "
                    "code to a folder of its own.",
                )
        self.namespace = self._one_namespace(namespace)
        self.warnings = self._findings.conclude()
        self._by_name = {(ref.kind, ref.name): entry for ref, entry in self.entries.items() if not entry.is_ray}
        self._about: dict[str, list[Entry]] = {}
        for entry in (one for one in self.entries.values() if one.ref.kind in _ABOUT_A_CLUSTER):
            for name in {_GENERATED_NAME.sub("", text) for text in _texts_in(entry.document.get("spec"))}:
                self._about.setdefault(name, []).append(entry)

    def others_of(self, entry: Entry) -> list[Entry]:
        """The other documents that are applied along with one of the four kinds."""
        needed = needs_of(entry.document) & self._by_name.keys()
        return [*(self._by_name[key] for key in sorted(needed)), *self._about.get(entry.ref.name, ())]

    def _add(self, file: File) -> None:
        findings, entries = Findings(), list[Entry]()
        findings.problems, findings.warnings = list(file.problems), list(file.warnings)
        if not file.problems:
            entries = [Entry(Ref.of(one), one, file) for one in _readable(load_others(list(file.documents), findings))]
            for document in (one for one in file.documents if one["kind"] in RAY_KINDS):
                entries.append(Entry(Ref("ray.io/v1", document["kind"], metadata_of(document, "name")), document, file))
                if not is_dns_name(entries[-1].ref.name):
                    advice = "is missing or not valid. Use lower-case letters, digits and hyphens."
                    findings.refuse(f"{document['kind']} metadata.name", advice)
            warn_of_placeholders([entry.document for entry in entries if file.folder], findings)
        if not (file.documents or file.problems or file.warnings):
            self.empty_files.append(file.label)
        for entry in entries:
            earlier = self.entries.setdefault(entry.ref, entry)
            if earlier.document != entry.document:
                findings.refuse(entry.title, f"is also in {earlier.file.label}, and differs there. Remove one.")
        self._findings.problems += [f"{file.label}: {problem}" for problem in findings.problems]
        self._findings.warnings += [f"{file.label}: {warning}" for warning in findings.warnings]

    def _one_namespace(self, given: str | None) -> str:
        first = {}
        for entry in reversed(self.entries.values()):
            first[metadata_of(entry.document, "namespace")] = entry
        first.pop("", None)
        namespace = given or next(reversed(first), "")
        for other, entry in first.items():
            if other != namespace:
                self._findings.refuse(
                    f"{entry.file.label}: {entry.title}",
                    f"is in namespace {other}, and this run applies to {namespace}. Apply each namespace by itself.",
                )
        return namespace


def needs_of(document: Json) -> set[tuple[str, str]]:
    """The kind and the name of each object that it refers to. A Secret of a cluster's name is its token."""
    token = [("Secret", metadata_of(document, "name"))] if _is_ray(document) else []
    return {*_references_in(document), *token}


def _references_in(value: Any) -> Iterator[tuple[str, str]]:
    for key, item in (
        value.items() if isinstance(value, Mapping) else enumerate(value) if isinstance(value, list) else ()
    ):
        for one in (item if isinstance(item, list) else [item]) if key in _NAMED_BY else ():
            fields = one if isinstance(one, Mapping) else {"name": one}
            kind, name = (
                _NAMED_BY[key] or as_text(fields.get("kind")),
                fields.get("name") or fields.get("ray.io/cluster"),
            )
            yield from [(kind, str(name))] if kind and name else ()
        yield from _references_in(item)


def _is_ray(document: Any) -> bool:
    return isinstance(document, Mapping) and document.get("kind") in RAY_KINDS


def _texts_in(value: Any) -> Iterator[str]:
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from [item] if isinstance(item, str) else _texts_in(item)


def _readable(documents: Sequence[Json]) -> Iterator[Json]:
    """What the others lack is among the findings."""
    return (one for one in documents if one and one.get("apiVersion") and (one.get("metadata") or {}).get("name"))


def _code_folders(file: File) -> Iterator[str]:
    """A job's or a service's own YAML and JSON files are no manifests."""
    for document in file.documents if file.folder and not file.problems else ():
        spec = _within(document, "spec")
        for text in (
            one.get(key) for one in (spec, _within(spec, "jobTemplate")) for key in ("runtimeEnvYAML", "serveConfigV2")
        ):
            with contextlib.suppress(ManifestError):
                found = parse_documents(text, Findings()) if isinstance(text, str) and "working_dir" in text else ()
                yield from (
                    os.path.join(os.path.normpath(os.path.join(file.folder, one)), "") for one in _working_dirs(found)
                )


def _working_dirs(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        path = as_text(value.get("working_dir"))
        # An absolute one is in the image.
        yield from [path] if path and not os.path.isabs(path) else []
        yield from _working_dirs(list(value.values()))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _working_dirs(item)


def _within(value: Any, key: str) -> Mapping[str, Any]:
    """The manifest is yet to be validated."""
    found = value.get(key) if isinstance(value, Mapping) else None
    return found if isinstance(found, Mapping) else {}
