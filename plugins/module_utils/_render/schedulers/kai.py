"""The KAI scheduler, which makes its own groups and needs only a queue."""

from __future__ import annotations

from ..._manifest.raycluster.model import ClusterSpec
from ..._manifest.raycluster.scheduling import KAI_QUEUE


def kai_labels(spec: ClusterSpec) -> dict[str, str]:
    return {KAI_QUEUE: spec.labels[KAI_QUEUE]} if spec.labels.get(KAI_QUEUE) else {}
