"""One namespace with everything in it, and what a test can do there."""

import contextlib
import functools
import json
import math
import random
from dataclasses import dataclass, field
from unittest import mock

from urllib3.exceptions import ProtocolError

from tests.simulation.cluster.api import Api
from tests.simulation.cluster.deployments import Deployments
from tests.simulation.cluster.garbage import GarbageCollector
from tests.simulation.cluster.kubelet import Kubelet, is_ready
from tests.simulation.cluster.ray import Ray
from tests.simulation.cluster.store import NAMESPACE
from tests.simulation.cluster.traffic import Traffic
from tests.simulation.disruptions import Disruptions
from tests.simulation.keepers import HOST, Keepers
from tests.simulation.machine import standard_library
from tests.simulation.machine.product import plugged, product, task_of
from tests.simulation.machine.scheduler import Actor, Scheduler
from tests.simulation.network import Network, Trap
from tests.simulation.records import LABEL, record_in
from tests.support import pod_status
from tests.support.stand_in_ray import jobs

#: After a kill: for a Lease to lapse, and for the keeper to notice.
_TAKEOVER_SECONDS = 30
_KINDS = {"ray_job": "rayjob", "ray_service": "rayservice", "ray_cron_job": "raycronjob"}


@dataclass
class Run:
    module: str
    options: dict
    is_preview: bool
    actor: Actor
    start: float
    end: float = math.inf
    #: Stays None if it is killed.
    result: dict | None = None
    #: The run in check mode that came just before it, in a namespace at rest.
    preview: "Run | None" = field(default=None, repr=False)
    #: The run in check mode whose digest it has.
    approval: "Run | None" = field(default=None, repr=False)

    @property
    def is_over(self):
        return self.actor.is_dead

    @property
    def has_failed(self):
        return bool(self.result and self.result.get("failed"))

    @property
    def has_succeeded(self):
        return bool(self.result and not self.has_failed)

    @property
    def message(self):
        return (self.result or {}).get("msg", "")

    @property
    def record(self):
        """The name of the ConfigMap that it edits."""
        options, kind = self.options, _KINDS.get(self.module, "raycluster")
        name = options["definition"]["metadata"]["name"] if "definition" in options else options.get("name")
        return f"{options.get('cluster', name) if kind == 'raycluster' else name}-{kind}"


@dataclass
class Upset:
    """A time in which an actor could not act, or Kubernetes would not let it."""

    start: float
    end: float
    actor: Actor | None = None


class World(contextlib.ExitStack):
    def __init__(self, seed=0):
        super().__init__()
        self.runs = []
        self.upsets = []
        #: When a Pod was taken away from outside, and which.
        self.losses = []
        #: UIDs of those of them that were given their grace period.
        self.evictions = []
        #: The Pod, start and end of each actor that a user has put there, past the collection.
        self.workloads = []
        self.notes = []
        self.scheduler = scheduler = Scheduler(seed)
        chance = random.Random(f"{seed} cluster")
        self.api = Api(scheduler)
        self.store = self.api.store
        self.ray = Ray(scheduler, self.store, chance)
        self.kubelet = Kubelet(scheduler, self.api, self.ray, chance)
        self.disruptions = Disruptions(self)
        self.traffic = Traffic(scheduler, self.store, self.ray, random.Random(f"{seed} traffic"))
        self.keepers = Keepers(scheduler, self.api)
        GarbageCollector(scheduler, self.api, chance)
        Deployments(scheduler, self.api)
        self.network = plugged.network = Network(scheduler, self.api, self.ray, self.note)
        self.enter_context(mock.patch.object(jobs, "time", standard_library.MODULES["time"]))
        self.enter_context(mock.patch.object(pod_status, "_now", standard_library.timestamp))
        self.callback(self.ray.close)
        self.callback(scheduler.close)

    @property
    def now(self):
        return self.scheduler.now

    def note(self, line):
        self.notes.append((self.now, line))

    # Tasks and time.

    def start(self, module, check=False, **options):
        actor = Actor(self.scheduler, f"task-{len(self.runs) + 1}", "admin")
        self.runs.append(run := Run(module, options, check, actor, self.now))
        actor.spawn(functools.partial(self._perform, run))
        return run

    def _perform(self, run):
        task = task_of(run.module)
        params = {name: option.get("default") for name, option in task.arguments.items()}
        assert run.options.keys() <= params.keys(), f"{run.module} lacks one of {list(run.options)}"
        params |= json.loads(
            json.dumps({**run.options, "host": HOST, "api_key": "simulated-token", "namespace": NAMESPACE})
        )
        session = product("_ansible.session").Session(params, check_mode=run.is_preview, diff=False)
        run.result = session.run(task.work, writes=task.writes, previews_first=task.previews_first)
        run.end, run.actor.is_dead = self.now, True

    def finish(self, run, seconds=900):
        self.until(lambda: run.is_over, seconds)
        return run

    def run(self, module, **options):
        """The result of a task that has to succeed."""
        run = self.finish(self.start(module, **options))
        assert run.has_succeeded, f"{module} failed: {run.message}"
        return run.result

    def failing(self, module, **options):
        run = self.finish(self.start(module, **options))
        assert run.has_failed, f"{module} should have failed, and did: {run.result['actions']}"
        return run.result

    def wait(self, seconds):
        self.scheduler.run(seconds)

    def until(self, is_met, seconds=120):
        __tracebackhide__ = True
        assert self.scheduler.run(seconds, is_met), f"That has not come about in {seconds} s"

    def keep_busy(self, cluster, seconds):
        """An actor lives on the head for that long, if there is one."""
        for head in self.ready(cluster, "head"):
            self.note(f"an actor runs on {cluster} for {seconds:.1f} s")
            self.workloads.append((head, self.now, self.now + seconds))
            self.ray.work.setdefault(head.name, []).append(actor := ("actors", f"work-{self.now}", "default"))
            self.scheduler.later(seconds, self._end_work, head.name, actor)

    def _end_work(self, pod, actor):
        self.ray.work[pod] = [other for other in self.ray.work.get(pod, ()) if other != actor]

    # Faults.

    def trap(self, matches, spring, *, after=False):
        self.network.traps.append(trap := Trap(matches, spring, after))
        return trap

    def catch(self, matches, *, after=False, seconds=120):
        """Lets time pass until some actor makes such a request, and returns that actor, paused."""
        __tracebackhide__ = True
        trap = self.trap(matches, lambda request: self.pause(request.actor), after=after)
        self.until(lambda: trap.request, seconds)
        return trap.request.actor

    def pause(self, actor, seconds=None):
        if not actor.is_paused:
            self.note(f"{actor.name} is paused")
            actor.is_paused = True
            self.upsets.append(Upset(self.now, math.inf, actor))
            if seconds:
                self.scheduler.later(seconds, self.resume, actor)

    def resume(self, actor):
        self.note(f"{actor.name} goes on")
        self._end_upsets(actor)
        actor.resume()

    def kill(self, actor):
        if actor.is_dead:
            return
        self.note(f"{actor.name} is killed")
        actor.is_dead = True
        self._end_upsets(actor)
        self.upsets.append(Upset(self.now, self.now + _TAKEOVER_SECONDS, actor))
        for run in self.runs:
            run.end = self.now if run.actor is actor else run.end
        self.keepers.restart_soon()

    def drop(self, request):
        """For a trap: the connection breaks."""
        self.note(f"{request.actor.name} loses its connection")
        self.upsets.append(Upset(self.now, self.now + 1, request.actor))
        raise ProtocolError("Connection aborted.")

    def _end_upsets(self, actor):
        for upset in self.upsets:
            if upset.actor is actor and upset.end == math.inf:
                upset.end = self.now

    def lose(self, pod, *, is_evicted=False):
        self.note(f"Pod {pod.name} is lost")
        self.losses.append((self.now, pod))
        if is_evicted and pod["spec"].get("nodeName"):
            self.kubelet.evict(pod)
        else:
            self.api.delete("pods", pod.name, {"gracePeriodSeconds": 0})

    def limit(self, plural, room=0):
        """Sets a quota that leaves room for so many more."""
        hard = {plural: str(len(self.store.objects[plural]) + room)}
        self.note(f"a quota is set: {hard}")
        self.upsets.append(Upset(self.now, math.inf))
        self.api.create("resourcequotas", {"metadata": {"name": "tight"}, "spec": {"hard": hard}})

    def lift_limit(self):
        self.note("the quota is lifted")
        self._end_upsets(None)
        self.upsets.append(Upset(self.now, self.now + _TAKEOVER_SECONDS))
        self.api.delete("resourcequotas", "tight")

    # What there is.

    def record(self, name):
        """By its ConfigMap's name."""
        return record_in(self.store.get("configmaps", name))

    def records(self, kind=None):
        return [*map(record_in, self.store.list("configmaps", f"{LABEL}={kind}" if kind else LABEL))]

    def pods(self, cluster=None, role=None, group=None):
        wanted = {"ray.io/cluster": cluster, "ray.io/node-type": role, "ray.io/group": group}
        terms = [f"{key}={value}" for key, value in wanted.items() if value]
        return self.store.list("pods", ",".join(["ray.io/node-type", *terms]))

    def ready(self, cluster=None, role=None, group=None):
        return [*filter(is_ready, self.pods(cluster, role, group))]

    def selected(self, service):
        """The cluster that all of a RayService's requests go to. None while they are split."""
        found = self.store.get("services", f"{service}-serve-svc")
        return found and found["spec"]["selector"].get("ray.io/cluster")

    def served(self, service):
        """The version that answers them, if any does."""
        cluster = self.selected(service)
        last = next((one for one in reversed(self.ray.loadings) if one.cluster == cluster), None)
        heads = self.ready(cluster, "head") if last and last.status == "RUNNING" else ()
        return last.version if heads else None
