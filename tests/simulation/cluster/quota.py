"""ResourceQuotas on the number of Pods, ConfigMaps and Secrets."""

_COUNTED = ("pods", "configmaps", "secrets")


class Quotas:
    def __init__(self, store):
        self._store = store
        store.listeners.append(self._on_change)

    def refusal(self, plural):
        """Why one more may not be made, if it may not."""
        for quota in self._store.objects["resourcequotas"].values():
            for key, hard in quota["spec"]["hard"].items():
                if key.removeprefix("count/") == plural and (used := self._used(key)) >= int(hard):
                    amounts = f"requested: {key}=1, used: {key}={used}, limited: {key}={hard}"
                    return f"exceeded quota: {quota.name}, {amounts}"
        return ""

    def _used(self, key):
        found = self._store.objects[key.removeprefix("count/")].values()
        return sum(key != "pods" or obj["status"]["phase"] not in ("Succeeded", "Failed") for obj in found)

    def _on_change(self, change):
        if change.plural in (*_COUNTED, "resourcequotas"):
            for quota in list(self._store.objects["resourcequotas"].values()):
                hard = quota["spec"]["hard"]
                status = {"hard": hard, "used": {key: str(self._used(key)) for key in hard}}
                if quota.get("status") != status:
                    self._store.put("resourcequotas", {**quota, "status": status})
