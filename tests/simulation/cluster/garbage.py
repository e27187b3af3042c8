"""The garbage collector, in the background as the product asks for it."""


class GarbageCollector:
    def __init__(self, scheduler, api, random):
        self._scheduler = scheduler
        self._api = api
        self._store = api.store
        self._random = random
        self._store.listeners.append(self._on_change)

    def _on_change(self, change):
        if change.after:
            if not all(owner in self._store.by_uid for owner in change.after.owners):
                self._look_soon(change.plural, change.after.uid)
            return
        for plural, objects in self._store.objects.items():
            for obj in objects.values():
                if change.before.uid in obj.owners:
                    self._look_soon(plural, obj.uid)

    def _look_soon(self, plural, uid):
        self._scheduler.later(self._random.uniform(0.005, 0.3), self._look, plural, uid)

    def _look(self, plural, uid):
        obj = self._store.by_uid.get(uid)
        if not obj or obj.is_terminating:
            return
        owners = obj["metadata"].get("ownerReferences", [])
        alive = [owner for owner in owners if owner["uid"] in self._store.by_uid]
        if owners and not alive:
            self._api.delete(plural, obj.name)
        elif alive != owners:
            self._store.put(plural, {**obj, "metadata": {**obj["metadata"], "ownerReferences": alive}})
