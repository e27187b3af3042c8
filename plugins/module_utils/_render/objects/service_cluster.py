"""The spec of a RayService's cluster."""

from __future__ import annotations

from ..._common.objects import Json

_HEAD_SERVICE_FIELDS = ("serviceType", "headService")


def private_cluster(config: Json) -> Json:
    """Only the stable Services are exposed: two clusters could not share a node port, an address or a DNS name."""
    head = {key: value for key, value in config["headGroupSpec"].items() if key not in _HEAD_SERVICE_FIELDS}
    rest = {key: value for key, value in config.items() if key not in ("headServiceAnnotations", "suspend")}
    return {**rest, "headGroupSpec": head}


def with_exposure(cluster: Json, config: Json) -> Json:
    """A cluster's spec with what `private_cluster` takes out of `config`."""
    exposure = {key: value for key, value in config["headGroupSpec"].items() if key in _HEAD_SERVICE_FIELDS}
    return {
        **cluster,
        "headServiceAnnotations": config.get("headServiceAnnotations", {}),
        "headGroupSpec": {**cluster["headGroupSpec"], **exposure},
    }
