"""Finds the wanted document in a user's file or value, and normalises it."""

from __future__ import annotations

import contextlib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Union

from .._common.errors import ManifestError
from .._common.objects import Json
from .findings import Findings, shown_key
from .limits import check_fits_a_record
from .mistaken import KUSTOMIZE, advice_for, warn_of_placeholders
from .other_schema import TYPED_KINDS, normalise_other
from .parse import documents_in
from .patches import Merge, read_patches
from .raycluster.images import set_image
from .raycluster.model import Settings, cluster_spec
from .raycluster.normalise import read_cluster
from .raycluster.validate import validate_cluster
from .raycronjob.spec import read_cron_job, validate_cron_job
from .rayjob.spec import read_job, validate_job
from .rayservice.spec import read_service, validate_service
from .schema import as_text

Source = Union[str, bytes, Mapping[str, Any], list[Any]]

#: Applied as they are, these would need an operator; each has a module of its own or none.
RAY_KINDS = ("RayCluster", "RayJob", "RayService", "RayCronJob")


def _validate_cluster(document: Json) -> None:
    # An option may still override the namespace.
    metadata = {**document["metadata"], "namespace": None}
    validate_cluster(cluster_spec({**document, "metadata": metadata}, Settings()))


#: By kind: what normalises a document, and what checks the rules that span its fields.
_READERS: dict[str, tuple[Callable[[Mapping[str, Any], Findings], Json], Callable[[Json], object]]] = {
    "RayCluster": (read_cluster, _validate_cluster),
    "RayJob": (read_job, validate_job),
    "RayService": (read_service, validate_service),
    "RayCronJob": (read_cron_job, validate_cron_job),
}


@dataclass(frozen=True)
class Manifest:
    """`others` holds the file's documents of other kinds, such as its ConfigMaps."""

    document: Json
    others: tuple[Json, ...]
    warnings: tuple[str, ...]


def load_manifest(
    source: Source, kind: str = "RayCluster", name: str | None = None, patches: Any = None, image: str = ""
) -> Manifest:
    """`name` picks among several documents of the kind, or names the only one. `image` is set after the patches."""
    if kind not in _READERS:
        raise ManifestError(f"Cannot load a {kind}. Use one of: {', '.join(_READERS)}.")
    read, validate = _READERS[kind]
    findings = Findings()
    documents = _patched(documents_of(source, findings), kind, name, patches, findings)
    others = _others(documents, kind, findings)
    try:
        chosen = read(_choose(documents, kind, name), findings)
        check_fits_a_record(chosen)
    except ManifestError as error:
        raise ManifestError([*findings.problems, *error.problems]) from None
    if image and not findings.problems:
        spec = chosen["spec"]
        set_image(spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec, image, findings)
    if name:
        chosen["metadata"]["name"] = as_text(name)
    if not chosen["metadata"].get("name") and not findings.touches("metadata.name"):
        findings.refuse("metadata.name", "is missing. Add it, or set the name option.")
    if findings.problems:
        # The caller will not get as far as validating, so add what that would say of the readable fields.
        # The rules count on a whole document: where too much is missing, their turn comes in the next run.
        with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
            try:
                validate(chosen)
            except ManifestError as error:
                findings.add_unrelated(error.problems)
    if isinstance(source, (str, bytes)):
        warn_of_placeholders([chosen, *others], findings)
    return Manifest(chosen, others, findings.conclude())


def load_others(documents: list[Any], findings: Findings) -> tuple[Json, ...]:
    """The documents that are of none of the four kinds, normalised."""
    return _others(documents, "", findings)


def identify(source: Source, kind: str = "RayCluster", name: str | None = None, patches: Any = None) -> dict[str, str]:
    """The name and namespace that load_manifest would find, whatever else is wrong with the manifest."""
    document = _choose(_patched(documents_of(source, Findings()), kind, name, patches, Findings()), kind, name)
    found = as_text(name) or metadata_of(document, "name")
    if not found:
        raise ManifestError("metadata.name: is missing. Add it, or set the name option.")
    return {"name": found, "namespace": metadata_of(document, "namespace")}


def documents_of(source: Source, findings: Findings) -> list[Any]:
    return list(_flatten(documents_in(source, findings)))


def _patched(documents: list[Any], kind: str, name: str | None, patches: Any, findings: Findings) -> list[Any]:
    """A patch is for the wanted document, unless it has another's kind or name."""
    for label, patch in read_patches(patches, findings):
        other_kind, other_name = _kind(patch), metadata_of(patch, "name")
        if other_kind in ("", kind):
            named = [item for item in documents if (_kind(item), metadata_of(item, "name")) == (kind, other_name)]
            targets = named if other_name and named else [_choose(documents, kind, name)]
            for field in sorted(map(str, patch.keys() - {"apiVersion", "kind", "metadata", "spec", "status"})):
                findings.refuse(f"{label}.{shown_key(field)}", "is not a top-level field. Put it under spec.")
        else:
            of_kind = [document for document in documents if _kind(document) == other_kind]
            targets = [document for document in of_kind if other_name in ("", metadata_of(document, "name"))]
        if len(targets) > 1 or not (targets or (other_name and patch.get("apiVersion"))):
            advice = "Give the metadata.name of one, or to add it, also its apiVersion."
            findings.refuse(label, f"matches {len(targets)} documents of kind {other_kind}. {advice}")
        elif targets:
            merged = Merge(label, findings).value(targets[0], patch)
            documents = [merged if document is targets[0] else document for document in documents]
        else:
            documents = [*documents, patch]
        documents = [document for document in documents if document is not None]
    return documents


def _flatten(documents: Iterable[Any]) -> Iterator[Any]:
    """Open lists and `kind: List`, and skip empty documents."""
    for document in documents:
        kind = _kind(document)
        if isinstance(document, (list, tuple)):
            yield from _flatten(document)
        elif kind == "List" or (kind.endswith("List") and "items" in document):
            yield from _flatten([document.get("items")])
        elif document not in (None, {}):
            yield document


def _others(documents: list[Any], wanted: str, findings: Findings) -> tuple[Json, ...]:
    others: dict[tuple[str, ...], Json] = {}
    for number, document in enumerate(documents, start=1):
        kind, name, path = _kind(document), metadata_of(document, "name"), f"document {number}"
        if meant := _misspelt_kind(kind):
            findings.refuse(f"{path}.kind", f"is not a kind as it is written. Write {meant}.")
        elif not (kind.isalnum() and kind.isascii()):
            findings.refuse(path, f"is not a Kubernetes object. {advice_for(document)}")
        elif kind in RAY_KINDS:
            if wanted not in (kind, ""):
                advice = "Deploy it with a task of its own."
                findings.warn(path, f"{kind} {name or 'without a name'} is not applied with the {wanted}. {advice}")
        else:
            key = (as_text(document.get("apiVersion")) or "", kind, metadata_of(document, "namespace"), name)
            if name and key in others:
                findings.warn(path, f"repeats {kind} {name}, and the last one is used. Remove one.")
            others[key] = normalise_other(document, f"{path} ({kind})", findings)
    return tuple(others.values())


def _misspelt_kind(kind: str) -> str | None:
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()
    return next((known for known in (*RAY_KINDS, *TYPED_KINDS) if known != kind and known.lower() == letters), None)


def _choose(documents: list[Any], kind: str, name: str | None) -> Mapping[str, Any]:
    candidates: list[Mapping[str, Any]] = [document for document in documents if _kind(document) == kind]
    if not candidates and any(_kind(document) == "RayCronJob" for document in documents):
        raise ManifestError(f"The manifest holds a RayCronJob and no {kind}. Use ray_cron_job, or schedule_rayjob.yml.")
    if not candidates and any(_kind(document) == "Kustomization" for document in documents):
        raise ManifestError(f"The manifest is a Kustomization, and holds no {kind}. {KUSTOMIZE}")
    if not candidates:
        kinds = sorted({found for found in map(_kind, documents) if found.isalnum()})
        only = f", only {', '.join(kinds[:10])}" if kinds else ""
        raise ManifestError(
            f"The manifest holds no {kind}{only}. Add a document with `kind: {kind}`, or give another file."
        )
    if len(candidates) == 1:
        return candidates[0]
    names = [metadata_of(candidate, "name") or "unnamed" for candidate in candidates]
    if name and names.count(name) == 1:
        return candidates[names.index(name)]
    raise ManifestError(
        f"The manifest holds {len(names)} {kind} documents ({', '.join(names[:20])}). "
        f"It must hold one {kind}, or the name option must name exactly one of them."
    )


def _kind(document: Any) -> str:
    kind = document.get("kind") if isinstance(document, Mapping) else None
    return kind if isinstance(kind, str) else ""


def metadata_of(document: Any, field: str) -> str:
    metadata = document.get("metadata") if isinstance(document, Mapping) else None
    return (as_text(metadata.get(field)) if isinstance(metadata, Mapping) else None) or ""
