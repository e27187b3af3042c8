"""The objects of one namespace, and every change that they have had. A stored object is never changed in place."""

import functools
import json
from collections import defaultdict
from typing import NamedTuple

from tests.simulation.cluster.selectors import selector

NAMESPACE = "simulated"


class Stored(dict):
    @functools.cached_property
    def raw(self):
        return json.dumps(self).encode()

    @property
    def name(self):
        return self["metadata"]["name"]

    @property
    def uid(self):
        return self["metadata"]["uid"]

    @property
    def labels(self):
        return self["metadata"].get("labels", {})

    @property
    def owners(self):
        return [owner["uid"] for owner in self["metadata"].get("ownerReferences", ())]

    @property
    def is_terminating(self):
        return "deletionTimestamp" in self["metadata"]


class Change(NamedTuple):
    time: float
    #: None for a part of Kubernetes, or for the test itself.
    actor: object
    plural: str
    before: Stored | None
    #: None once it is gone.
    after: Stored | None

    @property
    def object(self):
        return self.after or self.before


class Store:
    def __init__(self, scheduler):
        #: The nth has made resourceVersion n.
        self.changes = []
        self.listeners = []
        self.objects = defaultdict(dict)
        self.by_uid = {}
        self._scheduler = scheduler

    def get(self, plural, name):
        return self.objects[plural].get(name)

    def list(self, plural, labels="", fields=""):
        matches = selector(labels, fields)
        return [obj for _, obj in sorted(self.objects[plural].items()) if matches(obj)]

    def put(self, plural, obj, actor=None):
        stored = Stored(obj, metadata={**obj["metadata"], "resourceVersion": str(len(self.changes) + 1)})
        before = self.get(plural, stored.name)
        self.objects[plural][stored.name] = self.by_uid[stored.uid] = stored
        self._tell(Change(self._scheduler.now, actor, plural, before, stored))
        return stored

    def remove(self, plural, name, actor=None):
        before = self.objects[plural].pop(name)
        del self.by_uid[before.uid]
        last = Stored(before, metadata={**before["metadata"], "resourceVersion": str(len(self.changes) + 1)})
        self._tell(Change(self._scheduler.now, actor, plural, last, None))
        return last

    def _tell(self, change):
        self.changes.append(change)
        for listener in tuple(self.listeners):
            listener(change)
