"""What an administrator does to nodes, and the tasks that it must not cost."""

from dataclasses import dataclass

from tests.simulation.cluster.kubelet import is_ready


@dataclass
class Task:
    pod: object
    start: float
    #: When it was due to end.
    end: float
    is_lost: bool = False


class Disruptions:
    def __init__(self, world):
        self.tasks = []
        self._world = world

    def start_task(self, pod, seconds, kind="tasks"):
        """Ray gives none to a node that is draining."""
        world, head = self._world, self._world.ray.head_of(pod)
        if head and is_ready(pod) and head.takes_work(pod.name):
            world.note(f"one of the {kind} runs on {pod.name} for {seconds:.1f} s")
            self.tasks.append(task := Task(pod, world.now, world.now + seconds))
            world.ray.work.setdefault(pod.name, []).append(work := (kind, f"work-{len(self.tasks)}", "default"))
            world.scheduler.later(seconds, self._end, task, work)

    def _end(self, task, work):
        running = self._world.ray.work.get(task.pod.name, [])
        task.is_lost = work not in running
        self._world.ray.work[task.pod.name] = [other for other in running if other != work]

    def cordon(self, name, *, undo=False):
        world = self._world
        world.note(f"{name} is {'un' * undo}cordoned")
        node = {key: value for key, value in world.store.get("nodes", name).items() if key != "spec"}
        world.store.put("nodes", node if undo else {**node, "spec": {"unschedulable": True}})

    def evict(self, pod):
        """Whether the budgets allow it."""
        world = self._world
        pod = world.store.by_uid.get(pod.uid)
        if not pod or pod.is_terminating:
            return True
        budgets = [one for one in world.store.list("poddisruptionbudgets") if pod in self._selected_by(one)]
        assert len(budgets) < 2, f"Kubernetes would never evict {pod.name}"
        for budget in budgets if is_ready(pod) else ():
            if sum(map(is_ready, self._selected_by(budget))) <= budget["spec"]["minAvailable"]:
                return False
        world.note(f"Pod {pod.name} is evicted")
        world.losses.append((world.now, pod))
        world.evictions.append(pod.uid)
        evicted = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
        conditions = [*pod["status"].get("conditions", ()), evicted]
        world.store.put("pods", {**pod, "status": {**pod["status"], "conditions": conditions}})
        world.api.delete("pods", pod.name)
        return True

    def drain(self, node):
        """As `kubectl drain` does, for Ray's workers."""
        self.cordon(node)
        self._evict_all([pod for pod in self._world.pods(role="worker") if pod["spec"].get("nodeName") == node])

    def _evict_all(self, pods):
        if refused := [pod for pod in pods if not self.evict(pod)]:
            self._world.scheduler.later(5, self._evict_all, refused)

    def _selected_by(self, budget):
        selector = budget["spec"]["selector"]
        lacking = [rule["key"] for rule in selector.get("matchExpressions", ()) if rule["operator"] == "DoesNotExist"]
        found = self._world.store.list("pods", ",".join(map("=".join, selector["matchLabels"].items())))
        return [pod for pod in found if not pod.labels.keys() & lacking]
