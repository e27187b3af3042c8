"""The scheduler and the kubelet. An image's name says how its Pods start."""

from tests.support import pod_status

NODES = ("node-a", "node-b", "node-c")
#: In an image's name: it cannot be pulled, or its pull takes SLOW_SECONDS.
MISSING, SLOW = "missing", "slow"
SLOW_SECONDS = 25


def image_of(pod):
    return pod["spec"]["containers"][0]["image"]


def is_ready(pod):
    conditions = pod["status"].get("conditions", ())
    return not pod.is_terminating and any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)


def is_cordoned(store, node):
    return "spec" in store.get("nodes", node)


class Kubelet:
    def __init__(self, scheduler, api, ray, random):
        #: While False, deleted Pods stay terminating.
        self.ends_pods = True
        self._scheduler = scheduler
        self._api = api
        self._store = api.store
        self._ray = ray
        self._random = random
        #: UIDs of workers whose init container waits for their head.
        self._waiting = []
        for name in NODES:
            api.create("nodes", {"metadata": {"name": name}})
        self._store.listeners.append(self._on_change)

    def evict(self, pod):
        """As under memory pressure: the Pod stays, and has failed."""
        self._set(pod, pod_status.failed(pod))

    def crash(self, pod, exit_code=1, reason="Error"):
        """Its Ray container ends, and starts again at once."""
        self._set(pod, pod_status.terminated(pod, exit_code, reason))
        self._set(self._store.by_uid[pod.uid], pod_status.restarted(pod, exit_code, reason))

    def _on_change(self, change):
        pod = change.after
        if change.plural == "nodes":
            for waiting in self._store.list("pods"):
                if waiting["status"].get("conditions") and not waiting["spec"].get("nodeName"):
                    self._scheduler.later(self._random.uniform(0.2, 1.5), self._schedule, waiting.uid)
        if change.plural != "pods" or not pod:
            return
        if not change.before:
            self._scheduler.later(self._random.uniform(0.2, 1.5), self._schedule, pod.uid)
        elif pod.is_terminating and not change.before.is_terminating:
            drains = "preStop" in pod["spec"]["containers"][0].get("lifecycle", {})
            deadline = self._scheduler.now + pod["metadata"]["deletionGracePeriodSeconds"] * drains
            self._scheduler.later(self._random.uniform(0.1, 1.5), self._finish, pod.uid, deadline)

    def _schedule(self, uid):
        if not (pod := self._store.by_uid.get(uid)) or pod["spec"].get("nodeName"):
            return
        nodes = [node for node in NODES if node not in _avoided(pod) and not is_cordoned(self._store, node)]
        if not nodes:
            self._set(pod, pod_status.unschedulable(pod))
            return
        pod = {**pod, "spec": {**pod["spec"], "nodeName": self._random.choice(nodes)}}
        if MISSING in image_of(pod):
            message = f'Back-off pulling image "{image_of(pod)}": manifest unknown: not found'
            self._set(pod, pod_status.waiting(pod, "ImagePullBackOff", message))
        elif SLOW in image_of(pod):
            self._set(pod, pod_status.waiting(pod, "ContainerCreating"))
            self._scheduler.later(SLOW_SECONDS, self._start_if_there, uid)
        else:
            self._start(pod)

    def _start_if_there(self, uid):
        pod = self._store.by_uid.get(uid)
        if pod and not pod.is_terminating and pod["status"]["phase"] == "Pending":
            self._start(pod)

    def _start(self, pod):
        labels = pod["metadata"].get("labels", {})
        role, heads = (
            labels.get("ray.io/node-type"),
            f"ray.io/cluster={labels.get('ray.io/cluster')},ray.io/node-type=head",
        )
        if role == "worker" and not any(map(is_ready, self._store.list("pods", heads))):
            self._waiting.append(pod["metadata"]["uid"])
            if "containerStatuses" not in pod["status"]:
                self._set(pod, pod_status.waiting(pod, "PodInitializing"))
            return
        self._set(pod, pod_status.ready(pod))
        if role == "head":
            waiting, self._waiting = self._waiting, []
            for uid in waiting:
                self._scheduler.later(self._random.uniform(0.01, 0.3), self._start_if_there, uid)

    def _finish(self, uid, deadline):
        """A worker's hook waits for its work, for as long as there is a head."""
        pod = self._store.by_uid.get(uid)
        is_draining = pod and self._scheduler.now < deadline and self._ray.work.get(pod.name) and self._ray.head_of(pod)
        if is_draining or not self.ends_pods:
            self._scheduler.later(1, self._finish, uid, deadline)
        elif pod:
            self._api.delete("pods", pod.name, {"gracePeriodSeconds": 0})

    def _set(self, pod, status):
        self._store.put("pods", {**pod, "status": status})


def _avoided(pod):
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms") or [{}]
    rules = [*terms[0].get("matchExpressions", ()), *terms[0].get("matchFields", ())]
    return {name for rule in rules if rule["operator"] == "NotIn" for name in rule["values"]}
