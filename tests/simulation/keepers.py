"""Runs a real keeper in each of the Deployment's Pods."""

from greenlet import getcurrent

from tests.simulation.cluster.kubelet import is_ready
from tests.simulation.cluster.rbac import ACCOUNT_PREFIX
from tests.simulation.cluster.store import NAMESPACE
from tests.simulation.machine.product import product
from tests.simulation.machine.scheduler import Actor

KEEPER = "rayops-keeper"
#: It is never looked up, since no request leaves the process.
HOST = "http://simulated.invalid"
_RESTART_SECONDS = 2


class Keepers:
    def __init__(self, scheduler, api):
        self.all = []
        #: While True, a keeper that has died is not started again.
        self.stay_down = False
        self._scheduler = scheduler
        self._api = api
        #: By the UID of their Pod.
        self._in_pods = {}
        api.store.listeners.append(self._on_change)

    @property
    def running(self):
        return [actor for actor in self.all if not actor.is_dead]

    def cut_off(self):
        """A node stops reporting, and its keeper's Pod is replaced. Returns the keeper, which runs on, or None."""
        for uid in list(self._in_pods):
            actor = self._in_pods.pop(uid)
            self._api.delete("pods", self._api.store.by_uid[uid].name, {"gracePeriodSeconds": 0})
            return actor
        return None

    def restart_soon(self):
        for uid, actor in self._in_pods.items():
            if actor.is_dead:
                self._scheduler.later(_RESTART_SECONDS, self._restart, uid)

    def _restart(self, uid):
        if uid in self._in_pods and self._in_pods[uid].is_dead:
            if self.stay_down:
                self.restart_soon()
            else:
                self._start(self._api.store.by_uid[uid])

    def _on_change(self, change):
        if change.plural != "pods" or not change.object.name.startswith(KEEPER):
            return
        runs = bool(change.after and is_ready(change.after))
        if runs and change.object.uid not in self._in_pods:
            self._start(change.after)
        elif not runs and (actor := self._in_pods.pop(change.object.uid, None)):
            actor.is_dead = True

    def _start(self, pod):
        user = ACCOUNT_PREFIX + pod["spec"]["serviceAccountName"]
        actor = self._in_pods[pod.uid] = Actor(self._scheduler, f"keeper-{len(self.all) + 1}", user)
        self.all.append(actor)
        actor.spawn(_main)


def _main():
    transport = product("_kube.transport").Transport(product("_kube.connection").Connection(HOST))
    keeper = product("_keeper.main").Keeper(product("_kube.client").Client(transport, NAMESPACE))
    getcurrent().actor.program = keeper
    keeper.start()
