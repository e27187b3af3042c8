"""A seed's life: a few things that users do to one kind, and faults that strike meanwhile."""

import itertools
import random

from tests.simulation import manifests
from tests.simulation.cluster import kubelet, ray
from tests.simulation.invariants.jobs import ticks_of
from tests.simulation.invariants.rest import QUIET_SECONDS, everything_converges, last_write
from tests.simulation.keepers import KEEPER
from tests.simulation.manifests import DELETES_ITSELF, DELETES_WORKERS, IMAGE

#: Shorter than a slow image or a slow application takes.
_TIMEOUT = 15
#: The keeper's longest backoff, and then the quiet.
_SETTLE_SECONDS = 500
_THEMES = ("cluster", "job", "service", "shared_cluster", "cluster", "job", "cron", "service", "shared_cluster", "job")
_CLEANUPS = (
    {},
    {"shutdownAfterJobFinishes": True},
    *({"deletionStrategy": one} for one in (DELETES_ITSELF, DELETES_WORKERS)),
)


def theme_of(seed):
    return _THEMES[seed % len(_THEMES)]


def settle(world):
    """Lets time pass until all is as it should be and nothing has been written for long, or never will be."""
    world.network.traps.clear()
    for run in world.runs:
        world.finish(run)
    ticks = [tick for cron in world.records("raycronjob") for tick in ticks_of(cron) if not cron.spec.get("suspend")]
    world.wait(max([world.now, *(one.end for one in world.upsets if one.end < float("inf")), *ticks]) - world.now)
    end, since = world.now + _SETTLE_SECONDS, world.now
    while world.now < end:
        last = last_write(world)
        left = max(last.time if last else 0, since) + QUIET_SECONDS - world.now
        if left < 0 and not any(everything_converges(world)):
            return
        world.wait(left + 1 if left >= 0 else QUIET_SECONDS)


class Life:
    def __init__(self, world):
        self._world = world
        self._random = random.Random(f"{world.scheduler.seed} life")
        self._serial = itertools.count(2)
        #: Faults that end by themselves do so by then.
        self._calm_at = 0.0
        #: Previews that wait for their approval.
        self._unapproved = []

    def live(self):
        world = self._world
        getattr(self, f"_{theme_of(world.scheduler.seed)}")()
        self._approve()
        for run in list(world.runs):
            world.finish(run)
        while world.now <= self._calm_at:
            world.wait(self._calm_at - world.now + 0.01)
        world.network.traps.clear()
        self._hand_over()
        settle(world)

    # What users do.

    def _cluster(self):
        common = {"wait_timeout": _TIMEOUT, "protect_from_drain": self._chance(0.1)}
        self._world.api.rbac.keeper_reads_nodes = self._chance(0.5)
        groups, image = self._pick({"a": 1}, {"a": 2}, {"a": 1, "b": 1}), IMAGE
        self._do("ray_cluster", definition=manifests.cluster(image, groups), **common)
        for _ in self._some():
            for pod in self._world.ready(role="worker") if self._chance(0.5) else ():
                self._world.disruptions.start_task(pod, self._random.uniform(1, 40))
            if self._chance(0.4):
                self._upgrade_a_node()
            match self._pick("roll", "roll", "scale", "evacuate", "suspended", "present", "absent", "previous"):
                case "roll":
                    self._do("ray_cluster", definition=manifests.cluster(self._image(), groups), **common)
                case "scale":
                    group, replicas = self._pick(*groups), self._pick(0, 1, 2, 3)
                    self._do("ray_worker_group", cluster="main", name=group, replicas=replicas, wait_timeout=_TIMEOUT)
                case "evacuate":
                    nodes = [self._pick(*kubelet.NODES[:2])]
                    self._do(
                        "ray_evacuate", cluster="main", nodes=nodes, allow_head_restart=True, wait_timeout=_TIMEOUT
                    )
                case "previous":
                    self._do("ray_cluster", name="main", revision="previous", wait_timeout=_TIMEOUT)
                case state:
                    self._do("ray_cluster", name="main", state=state, wait_timeout=_TIMEOUT)

    def _shared_cluster(self):
        """It is suspended when idle, and jobs and actors come at about that time."""
        world, idle = self._world, self._pick(3, 5, 10)
        image, groups = self._pick(IMAGE, IMAGE, IMAGE, f"ray:{kubelet.SLOW}"), self._pick({}, {"a": 1})
        definition = manifests.cluster(image, groups)
        self._do("ray_cluster", definition=definition, keeper=True, suspend_when_idle=idle, is_awaited=True)
        for name in ("first", "second")[: self._pick(1, 1, 2)]:
            world.wait(self._random.uniform(0, idle + 3))
            if self._chance(0.25):
                world.keep_busy("main", self._random.uniform(5, 25))
            else:
                self._run_job(name, on="main")

    def _job(self):
        self._run_job("train")

    def _run_job(self, name, on=None):
        def definition():
            cleanup = {} if on else self._pick(*_CLEANUPS)
            return manifests.job(
                name,
                on=on,
                seconds=round(self._random.uniform(0.5, 3) if waits else self._random.uniform(1, 25), 2),
                exit_code=self._pick(0, 0, 1),
                **({} if on else {"backoffLimit": self._pick(0, 0, 1), "groups": self._pick({}, {}, {"a": 1})}),
                **cleanup,
            )

        waits = self._chance(0.5)
        common = {"keeper": True, "wait": waits, "cluster_timeout": 60}
        common |= {"max_recoveries": self._pick(0, 0, 2), "retry_in_place": self._chance(0.4)}
        self._do("ray_job", definition=definition(), **common)
        for _ in range(self._pick(0, 1) if on else self._pick(0, 1, 1, 2)):
            match self._pick("stopped", "stopped", "absent", "suspended", "rerun", "change"):
                case "change":
                    self._do("ray_job", definition=definition(), allow_restart=True, **common)
                case "rerun":
                    self._do("ray_job", name=name, rerun=True, **common)
                case state:
                    self._do("ray_job", name=name, state=state)

    def _service(self):
        """A third have a load, and workers to move in steps."""
        world, common = self._world, {"keeper": True, "wait_timeout": _TIMEOUT, "analysis": {"seconds": 12}}
        has_load, world.api.rbac.keeper_reads_nodes = self._chance(0.33), self._chance(0.5)
        groups, versions = {"a": 2} if has_load else {}, [(f"{ray.GOOD}1", IMAGE)]
        self._do("ray_service", definition=manifests.service(*versions[0], groups), **common)
        if has_load:
            world.traffic.start()
            # Long enough for a failing version to be compared with this one.
            world.wait(self._pick(0, 15, 15))
            if self._chance(0.3):
                self._upgrade_a_node()
        for _ in self._some():
            steps = {"canary": {"steps": [25], "max_surge": 50, "interval": 2, "pause": self._chance(0.3)}}
            options = {**common, **(steps if has_load and self._chance(0.7) else {}), "wait": self._chance(0.8)}
            match self._pick("config", "config", "upgrade", "upgrade", "previous", "absent", "suspended"):
                case "config" | "upgrade" as change:
                    version = self._pick(ray.GOOD, ray.GOOD, ray.BROKEN, ray.FAILING if has_load else ray.SLOW)
                    versions.append(
                        (f"{version}{next(self._serial)}", self._image() if change == "upgrade" else versions[-1][1])
                    )
                    self._do("ray_service", definition=manifests.service(*versions[-1], groups), **options)
                    if "canary" in options and self._chance(0.6):
                        self._interrupt_steps(manifests.service(*self._pick(*versions), groups), options)
                case "previous":
                    self._do("ray_service", name="shop", revision="previous", wait_timeout=_TIMEOUT)
                case state:
                    self._do("ray_service", name="shop", state=state, wait_timeout=_TIMEOUT)

    def _interrupt_steps(self, definition, options):
        self._world.wait(self._random.uniform(0, 30))
        match self._pick("promoted", "aborted", "suspended", "again"):
            case "again":
                self._do("ray_service", definition=definition, **options)
            case state:
                self._do("ray_service", name="shop", state=state, wait_timeout=_TIMEOUT)

    def _cron(self):
        """Faults meet the first ticks, and the last shows whether the schedule has recovered."""
        world, schedule = self._world, self._pick("1,6 * * * *", "1,2,7 * * * *")
        options = {"concurrency": self._pick("forbid", "forbid", "replace", "allow"), "history_limit": self._pick(0, 1)}

        def deploy(image):
            job = {"seconds": self._pick(1, 1, 70), "exit_code": self._pick(0, 0, 1), "shutdownAfterJobFinishes": True}
            definition = manifests.cron_job(schedule, image=image, **job)
            self._do("ray_cron_job", definition=definition, keeper_image=IMAGE, wait_timeout=_TIMEOUT, **options)

        deploy(image := self._pick(IMAGE, IMAGE, IMAGE, f"ray:{kubelet.MISSING}"))
        world.wait(max(29.9 - world.now, 0))
        self._strike_keeper()
        self._mishap()
        world.wait(self._random.uniform(0, 12))
        if image != IMAGE or self._chance(0.2):
            deploy(IMAGE)
        elif self._chance(0.3):
            self._do("ray_cron_job", name="nightly", state=self._pick("suspended", "absent"))

    def _do(self, module, is_awaited=False, **options):
        """Starts a task, and goes on after its end or in the middle of it."""
        world, is_first = self._world, not self._world.runs
        if self._chance(0.2) and self._is_at_rest():
            preview = world.finish(world.start(module, check=True, **options))
            run = world.start(module, **options)
            run.preview = preview
            world.finish(run)
            return
        if not is_first and self._chance(0.15):
            self._unapproved.append(world.finish(world.start(module, check=True, **options)))
            if module in ("ray_cluster", "ray_worker_group") and self._chance(0.5):
                world.finish(
                    world.start(
                        "ray_worker_group", cluster="main", name="a", replicas=self._pick(1, 3), wait_timeout=_TIMEOUT
                    )
                )
            if self._chance(0.5):
                self._approve()
            return
        run = world.start(module, **options)
        if self._chance(0.15 if is_first else 0.45):
            self._strike(lambda actor: actor is run.actor, 150 if is_first else 70)
        if not is_first or module == "ray_job":
            if self._chance(0.3):
                self._strike_keeper()
            if self._chance(0.45):
                self._mishap()
        overlaps = not is_awaited and self._chance(0.1 if is_first and module != "ray_job" else 0.4)
        world.scheduler.run(self._random.uniform(0, 5) if overlaps else 900, lambda: run.is_over)
        if self._chance(0.3):
            world.wait(self._random.uniform(0, 20))

    def _approve(self):
        world = self._world
        while self._unapproved:
            preview = self._unapproved.pop(0)
            if preview.has_succeeded:
                run = world.start(preview.module, approved_plan=preview.result["plan"]["digest"], **preview.options)
                run.approval = preview
                world.finish(run)

    def _is_at_rest(self):
        """Nothing but the task itself will change anything."""
        world = self._world
        has_timer = any(one.kind == "raycronjob" or one.state.get("suspend_when_idle") for one in world.records())
        is_settled = all(run.has_succeeded and run.options.get("wait", True) for run in world.runs)
        has_faults = world.upsets or world.losses or world.network.traps or self._calm_at
        return is_settled and not has_faults and not has_timer

    def _hand_over(self):
        """Only a run can bring the keeper in. Where the one that was to has died first, its user runs it again."""
        world = self._world
        for record in world.records():
            runs = [run for run in world.runs if run.record == record.object.name and not run.is_preview]
            if runs and not self._is_kept(record):
                last = max(runs, key=lambda run: _last_edit(world, run))
                world.note(f"the keeper does not have {record.object.name}")
                world.finish(world.start(last.module, **(last.approval or last).options))

    def _is_kept(self, record):
        store, is_cluster = self._world.store, record.kind == "raycluster"
        keeper, assignment = store.get("deployments", KEEPER), store.get("configmaps", f"{record.object.name}-keeper")
        if is_cluster:
            # It builds no cluster whose first deploy has failed.
            is_abandoned = record.has_failed_operation and not record.state.get("head_created")
            has_rights = not is_abandoned and store.get("rolebindings", f"{record.name}-keeper-rights")
        else:
            has_rights = assignment and store.get("rolebindings", assignment.name)
        if record.state.get("deleting"):
            return (has_rights or is_cluster) and self._was_ever_kept(record)
        is_over = record.phase in ("Complete", "Failed", "Suspended") or record.spec.get("suspend")
        claim = record.uid if is_cluster else assignment and assignment.uid
        return (keeper and claim in keeper.owners and has_rights) or (is_over and self._was_ever_kept(record))

    def _was_ever_kept(self, record):
        changes = self._world.store.changes
        claims = {record.uid, *(change.object.uid for change in changes if record.uid in change.object.owners)}
        return any(change.plural == "deployments" and claims & set(change.object.owners) for change in changes)

    # Faults.

    def _strike_keeper(self):
        self._strike(lambda actor: actor.is_keeper, 40)

    def _strike(self, is_victim, within):
        """At one of its next requests, or of its next writes, which matter most."""
        world, only_writes = self._world, self._chance(0.6)
        countdown = itertools.count(self._random.randrange(within // 4 if only_writes else within), -1)
        fault = self._pick("kill", "kill", "pause", "long pause", "drop")
        seconds = self._random.uniform(1, 6) if fault == "pause" else self._random.uniform(16, 30)
        is_replaced = self._chance(0.5)

        def matches(request):
            return is_victim(request.actor) and (request.writes or not only_writes) and not next(countdown)

        def spring(request):
            if fault == "kill":
                world.kill(request.actor)
            elif fault == "drop":
                world.drop(request)
            else:
                world.pause(request.actor, seconds)
                self._calm_at = max(self._calm_at, world.now + seconds)
                if request.actor.is_keeper and is_replaced:
                    self._second_keeper(seconds + 10)

        world.trap(matches, spring, after=self._chance(0.5))

    def _mishap(self):
        world, delay = self._world, self._random.uniform(0, self._pick(2, 8, 25))
        self._calm_at = max(self._calm_at, world.now + delay)
        match self._pick("head", "head", "worker", "keeper", "quota"):
            case "keeper":
                world.scheduler.later(delay, self._second_keeper, self._random.uniform(5, 30))
            case "quota":
                world.scheduler.later(delay / 8, self._quota, self._pick("pods", "configmaps"))
            case role:
                world.scheduler.later(delay, self._lose, role)

    def _upgrade_a_node(self):
        """The last node stays open, since an evacuation may close the others."""
        world, node, delay = self._world, self._pick(*kubelet.NODES[:2]), self._random.uniform(0, 10)
        self._end_later(delay, self._pick(world.disruptions.cordon, world.disruptions.drain), node)
        if self._chance(0.5):
            self._end_later(delay + self._random.uniform(0, 20), lambda: world.disruptions.cordon(node, undo=True))

    def _lose(self, role):
        if pods := self._world.pods(role=role):
            self._world.lose(self._pick(*pods), is_evicted=self._chance(0.3))

    def _second_keeper(self, seconds):
        world = self._world
        if actor := world.keepers.cut_off():
            world.note(f"{actor.name} runs on, though its Pod is replaced")
            self._end_later(seconds, world.kill, actor)

    def _quota(self, plural):
        if not self._world.store.objects["resourcequotas"]:
            self._world.limit(plural, self._pick(0, 0, 1))
            self._end_later(self._random.uniform(3, 25), self._world.lift_limit)

    def _end_later(self, seconds, *call):
        self._world.scheduler.later(seconds, *call)
        self._calm_at = max(self._calm_at, self._world.now + seconds)

    # Chance.

    def _image(self):
        return f"ray:{self._pick('', '', kubelet.MISSING, kubelet.SLOW)}{next(self._serial)}"

    def _some(self):
        return range(self._pick(1, 1, 2))

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _chance(self, probability):
        return self._random.random() < probability


def _last_edit(world, run):
    edits = (change for change in world.store.changes if change.actor is run.actor)
    return max((change.time for change in edits if change.object.name == run.record), default=-1)
