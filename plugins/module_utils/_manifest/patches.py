"""Merges partial manifests into a whole one, as Kubernetes' strategic merge does. Nothing given is changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from .._common.errors import ManifestError
from .._common.words import listed
from .findings import Findings, shown_key
from .limits import Size, check_shape
from .parse import documents_in, parse_documents
from .schema import as_text
from .spelling import is_slip

_DIRECTIVE = "$patch"
#: A list is merged by the first of these that all the patch's items have. Any other list is replaced.
_MERGE_KEYS = ("groupName", "name", "mountPath", "containerPort")
#: By list: its merge key, and what a new item needs in order to be complete.
_PARTS = {
    "workerGroupSpecs": ("groupName", "a template whose containers have an image"),
    "containers": ("name", "an image"),
    "initContainers": ("name", "an image"),
}
#: An item of these has one source, so a new source replaces the old one.
_ONE_SOURCE = ("env", "volumes")
#: Text that holds a mapping, which a patch may give as one.
_EMBEDDED = ("serveConfigV2", "runtimeEnvYAML", "entrypointResources")


def read_patches(patches: Any, findings: Findings) -> list[tuple[str, Mapping[str, Any]]]:
    """Each with its name for messages. An item is a mapping, or YAML text with any number of them."""
    found, used = [], Size()
    for index, item in enumerate(patches if isinstance(patches, (list, tuple)) else [patches]):
        name = f"patches[{index}]"
        try:
            documents = documents_in(item, findings)
            # Many small texts could each expand to nearly the limit.
            used = check_shape(documents, used)
        except ManifestError as error:
            raise ManifestError(f"{name}: {str(error).replace('The manifest ', '', 1)}") from None
        # A survey gives the whole list as one text.
        in_lists = (document if isinstance(document, (list, tuple)) else [document] for document in documents)
        for document in filter(None, chain.from_iterable(in_lists)):
            if not isinstance(document, Mapping):
                advice = "Write it like {spec: {...}}. For a file, give lookup('ansible.builtin.file', PATH)."
                raise ManifestError(f"{name}: is not a part of a manifest. {advice}")
            found.append((name, document))
    return found


class Merge:
    def __init__(self, name: str, findings: Findings) -> None:
        self._name = name
        self._findings = findings

    def value(self, base: Any, patch: Any, path: str = "", field: str = "") -> Any:
        """None stands for a field that is removed."""
        if isinstance(patch, (list, tuple)):
            return self._list(base if isinstance(base, (list, tuple)) else (), patch, path, field)
        if not isinstance(patch, Mapping):
            return patch
        directive = patch.get(_DIRECTIVE)
        if directive == "delete":
            return None
        if directive not in (None, "replace"):
            self._refuse(f"{path}.{_DIRECTIVE}", "is not known. Use delete or replace.")
        if field in _EMBEDDED and isinstance(base, str):
            base = self._embedded(base, path)
        merged = dict(base) if isinstance(base, Mapping) and not directive else {}
        for written, item in patch.items():
            key = as_text(written) or ""
            merged[key] = self.value(merged.get(key), item, f"{path}.{shown_key(key)}".lstrip("."), key)
            if merged[key] is None or key == _DIRECTIVE:
                del merged[key]
        return merged

    def _list(self, base: Sequence[Any], patch: Sequence[Any], path: str, field: str) -> list[Any]:
        items = [item for item in patch if item != {_DIRECTIVE: "replace"}]
        merged = list(base) if len(items) == len(patch) else []
        keys = _PARTS[field][:1] if field in _PARTS else _MERGE_KEYS
        key = next((key for key in keys if all(_text(item, key) for item in items)), None)
        if not key and field in _PARTS:
            self._refuse(path, f"has an item with no {keys[0]}. Name the one that is meant.")
            return merged
        if not key or not items:
            return items
        for item in items:
            here = f"{path}[{shown_key(_text(item, key))}]"
            position = _position(merged, item, key)
            if position is None:
                is_new = self._may_add(item, [_text(other, key) for other in merged], key, here, field)
                merged += [self.value(None, item, here)] if is_new else []
                continue
            old = merged[position]
            if field in _ONE_SOURCE and any(item[source] is not None for source in item.keys() - {key}):
                old = {source: value for source, value in old.items() if source in item}
            new = self.value(old, item, here)
            merged[position : position + 1] = [] if new is None else [new]
        return merged

    def _may_add(self, item: Mapping[str, Any], names: list[str], key: str, path: str, field: str) -> bool:
        there = f"which has {listed(names) or 'none'}"
        if item.get(_DIRECTIVE) == "delete":
            self._refuse(path, f"cannot be deleted, since it is not in the manifest, {there}. Correct the {key}.")
            return False
        if field in _PARTS and not _is_complete(item, field):
            advice = f"Correct the {key}, or to add it, give it {_PARTS[field][1]}."
            self._refuse(path, f"is not in the manifest, {there}. {advice}")
            return False
        if field in _PARTS and (meant := next((name for name in names if is_slip(_text(item, key), name)), None)):
            self._findings.warn(f"{self._name}.{path}", f"is added beside {meant}. To change that one, give its {key}.")
        return True

    def _embedded(self, text: str, path: str) -> Any:
        try:
            return next(filter(None, parse_documents(text, Findings())), None)
        except ManifestError as error:
            self._refuse(path, f"cannot be merged, since the manifest's cannot be read. {error}")
            return None

    def _refuse(self, path: str, message: str) -> None:
        self._findings.refuse(f"{self._name}.{path.lstrip('.')}", message)


def _text(item: Any, key: str) -> str:
    return (as_text(item.get(key)) if isinstance(item, Mapping) else None) or ""


def _position(items: Sequence[Any], wanted: Mapping[str, Any], key: str) -> int | None:
    found = [index for index, item in enumerate(items) if _text(item, key) == _text(wanted, key)]
    if _text(wanted, "mountPath"):
        # One volume may be mounted in several places.
        at_path = [index for index, item in enumerate(items) if _text(item, "mountPath") == _text(wanted, "mountPath")]
        found = at_path or (found if len(found) == 1 and "subPath" not in wanted else [])
    return found[0] if found else None


def _is_complete(item: Any, field: str) -> bool:
    if field != "workerGroupSpecs":
        return bool(_text(item, "image"))
    for key in ("template", "spec", "containers"):
        item = item.get(key) if isinstance(item, Mapping) else None
    return isinstance(item, (list, tuple)) and bool(item) and all(_text(container, "image") for container in item)
