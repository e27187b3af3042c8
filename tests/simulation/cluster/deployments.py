"""The controller for Deployments of one replica, which own their Pods with no ReplicaSet in between."""

from tests.simulation.cluster.api import Refusal
from tests.simulation.cluster.kubelet import is_ready

_RETRY_SECONDS = 5


class Deployments:
    def __init__(self, scheduler, api):
        self._scheduler = scheduler
        self._api = api
        self._store = api.store
        self._made = 0
        #: By a Pod's name, the template that it was made from.
        self._templates = {}
        self._store.listeners.append(self._on_change)

    def _on_change(self, change):
        if change.plural == "deployments":
            self._scheduler.later(0.02, self._sync, change.object.uid)
        elif change.plural == "pods" and change.object.name in self._templates:
            self._scheduler.later(0.02, self._sync, change.object.owners[0])

    def _sync(self, uid):
        if not (deployment := self._store.by_uid.get(uid)):
            return
        spec, conditions = deployment["spec"], []
        pods = [pod for pod in self._store.objects["pods"].values() if uid in pod.owners]
        live = [pod for pod in pods if not pod.is_terminating]
        current = [pod for pod in live if self._templates[pod.name] == spec["template"]]
        recreates = spec.get("strategy", {}).get("type") == "Recreate"
        for pod in live:
            if pod not in current and (recreates or not is_ready(pod) or any(map(is_ready, current))):
                self._api.delete("pods", pod.name)
        if not current and not (recreates and pods):
            try:
                self._create(deployment)
            except Refusal as refusal:
                conditions = [{"type": "ReplicaFailure", "status": "True", "message": str(refusal)}]
                self._scheduler.later(_RETRY_SECONDS, self._sync, uid)
        ready = sum(map(is_ready, live))
        status = {
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": len(live),
            "updatedReplicas": len(current),
            "readyReplicas": ready,
            "availableReplicas": ready,
            "conditions": conditions,
        }
        status = {key: value for key, value in status.items() if value}
        if status != deployment["status"]:
            self._store.put("deployments", {**deployment, "status": status})

    def _create(self, deployment):
        template, name = deployment["spec"]["template"], f"{deployment.name}-{self._made + 1}"
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name, "uid": deployment.uid}
        self._templates[name] = template
        metadata = {**template["metadata"], "name": name, "ownerReferences": [{**owner, "controller": True}]}
        self._api.create("pods", {"metadata": metadata, "spec": template["spec"]})
        self._made += 1
