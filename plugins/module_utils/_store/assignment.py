"""An assignment: the ConfigMap that asks the keeper to look after a record that owns clusters.

It owns the Role that this takes, and is an owner of the keeper. So when nothing is left to do, the keeper gives up the
rights, and perhaps its own Deployment, with one last write.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from .._common.objects import Json, Ref
from .._kube.client import Client
from .._kube.resources import CONFIG_MAP
from .encoding import FORMAT, compact, kept_metadata
from .record import config_map_name

ASSIGNMENT_LABEL = "rayops.k8s/assignment"


class Assignment(NamedTuple):
    kind: str
    name: str
    #: Changes with each edit of the record, so that a keeper which has not seen the edit cannot delete this.
    edition: str
    #: The keeper's `image` and `service_account`, where they were given.
    options: Json
    #: What the keeper's Pod takes from the head's.
    like_head: Json
    #: Whether its clusters' autoscalers ask the keeper.
    needs_api: bool
    #: What holds a new cluster's record, configmap or custom_resource, and how long it may take to start.
    record: str
    timeout: float
    metadata: Json

    @property
    def ref(self) -> Ref:
        return assignment_ref(self.kind, self.name)

    def data(self) -> Json:
        stored = {key: value for key, value in self._asdict().items() if key != "metadata"}
        return {"format": str(FORMAT), "assignment": compact(stored)}


def assignment_ref(kind: str, name: str) -> Ref:
    return Ref("v1", "ConfigMap", f"{config_map_name(kind, name)}-keeper")


def decode_assignment(config_map: Json) -> Assignment | None:
    """None for one that is damaged, which the owner's next task writes anew."""
    try:
        stored = {**json.loads(config_map["data"]["assignment"]), "metadata": kept_metadata(config_map)}
        return Assignment(*(stored[field] for field in Assignment._fields))
    except (KeyError, TypeError, ValueError):
        return None


def list_assignments(client: Client) -> list[Assignment]:
    return list(filter(None, client.list_all(CONFIG_MAP, decode_assignment, labelSelector=ASSIGNMENT_LABEL)[0]))
