"""Reads the stored records, with none of the product's code."""

import functools
import json

LABEL = "rayops.k8s/record"


class Record:
    def __init__(self, config_map):
        self.object = config_map
        self.uid = config_map.uid
        #: raycluster, rayjob, rayservice or raycronjob.
        self.kind = config_map.labels[LABEL]
        self.name = config_map.name.removesuffix(f"-{self.kind}")
        self.logs = config_map["data"].get("logs", "")
        self.generation = config_map["data"]["generation"]

    @functools.cached_property
    def spec(self):
        return json.loads(self.object["data"]["manifest"])["spec"]

    @functools.cached_property
    def status(self):
        return json.loads(self.object["data"]["status"])

    @functools.cached_property
    def state(self):
        return json.loads(self.object["data"]["state"])

    @property
    def phase(self):
        return self.status.get("jobDeploymentStatus")

    @property
    def has_failed_operation(self):
        return any(one["phase"] == "failed" for one in self.state.get("operations", {}).values())

    @property
    def mark(self):
        """What Ray's job of the current attempt carries."""
        return f"{self.name}/{self.state.get('attempt')}"


def record_in(obj):
    """None for any other object, and for none."""
    if not obj or obj["kind"] != "ConfigMap" or LABEL not in obj.labels:
        return None
    if "record" not in vars(obj):
        obj.record = Record(obj)
    return obj.record
