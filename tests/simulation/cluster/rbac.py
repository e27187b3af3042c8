"""A ServiceAccount may do what the namespace's Roles give it. Everyone else is an administrator."""

from tests.simulation.cluster.store import NAMESPACE

ACCOUNT_PREFIX = f"system:serviceaccount:{NAMESPACE}:"


class Rbac:
    def __init__(self, store):
        #: Whether an administrator has bound the ClusterRole for that.
        self.keeper_reads_nodes = False
        self._store = store
        self._verdicts = {}
        store.listeners.append(self._on_change)

    def allows(self, user, *right):
        """`right` is the verb, the API group, the resource with its subresource, and the name."""
        if not user.startswith(ACCOUNT_PREFIX):
            return True
        if right[2] == "nodes":
            return self.keeper_reads_nodes
        if (user, right) not in self._verdicts:
            rules = self._rules(user.removeprefix(ACCOUNT_PREFIX))
            self._verdicts[user, right] = any(_grants(rule, *right) for rule in rules)
        return self._verdicts[user, right]

    def _rules(self, account):
        for binding in self._store.objects["rolebindings"].values():
            role = self._store.get("roles", binding["roleRef"]["name"])
            if role and any(subject["name"] == account for subject in binding.get("subjects", ())):
                yield from role.get("rules") or ()

    def _on_change(self, change):
        if change.plural in ("roles", "rolebindings"):
            self._verdicts.clear()


def _grants(rule, verb, group, resource, name):
    is_named = name in (rule.get("resourceNames") or [name])
    return resource in rule["resources"] and verb in rule["verbs"] and group in rule["apiGroups"] and is_named
