"""Recognises what people give in place of a manifest: another tool's file, or a template."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._common.objects import Json
from .findings import Findings, shown_key

KUSTOMIZE = "Run kubectl kustomize FOLDER > manifest.yaml, and give that file."
_HELM = (
    "It looks like Helm values. Run helm template NAME kuberay/ray-cluster -f VALUES > manifest.yaml, "
    "and give that file."
)
#: Keys that tell another tool's file, and what to do with it.
_OTHER_FILES = (
    ({"head", "worker", "additionalWorkerGroups", "image", "nameOverride", "fullnameOverride"}, _HELM),
    (
        {"cluster_name", "available_node_types"},
        "It looks like a config for ray up, which starts machines. Write a RayCluster with the same node types.",
    ),
    ({"applications"}, "It looks like a Serve config. Put it under serveConfigV2 in a RayService."),
    ({"resources", "bases"}, f"It looks like a Kustomization. {KUSTOMIZE}"),
    ({"hosts", "tasks"}, "It looks like a playbook. Give the manifest that it is to deploy."),
)
#: Not Go's `{{ .Name }}`, which programs in the Pod may be meant to read.
_JINJA = re.compile(r"\{\{-?\s*[A-Za-z_(].*\}\}|\{%.*%\}")
_IMAGE = re.compile(r"[-\w.:/@]*")


def advice_for(document: Any) -> str:
    keys = set(document) if isinstance(document, Mapping) and "apiVersion" not in document else set()
    return next((advice for telling, advice in _OTHER_FILES if keys & telling), "Give it apiVersion and kind.")


def warn_of_placeholders(documents: Sequence[Json], findings: Findings) -> None:
    """Scripts and annotations are left out, since they often hold templates for other programs."""
    for number, document in enumerate(documents):
        for path, value in _texts(document, f"{document['kind']} " if number else ""):
            is_unfilled_image = path.endswith(".image") and not _IMAGE.fullmatch(value)
            if is_unfilled_image or (len(value) < 1000 and "\n" not in value.strip() and _JINJA.search(value)):
                findings.warn(
                    path,
                    "holds a placeholder, but src is not a template, so Kubernetes gets it as it is written. "
                    "To fill it in, pass lookup('ansible.builtin.template', FILE) as definition.",
                )


def _texts(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _texts(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if key != "annotations":
                yield from _texts(item, f"{path}{'.' if path[-1:].strip() else ''}{shown_key(key)}")
