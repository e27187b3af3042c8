"""Runs of a module in which a fifth of the requests fail, and some of which are killed."""

import itertools
import json
import os
import random
import threading

from tests.support.clusters import shorten_leases
from tests.support.fault_proxy import faults_for
from tests.support.module_process import ModuleProcess

SEQUENCES = int(os.environ.get("RAYOPS_SEQUENCES", "6"))
_FAILING = 0.2


class FaultyRuns:
    """
    late        The names of the Pods whose create outlived its run.
    late_jobs   The ids of the jobs whose submission did.
    observe     Called with each request, before the proxy decides on it.
    """

    def __init__(self, seed, kube, proxy, token):
        self.rng, self.kube, self.proxy = random.Random(seed), kube, proxy
        self.options = {"host": proxy.url, "api_key": token, "namespace": kube.namespace, "wait_timeout": 120}
        self.late, self.late_jobs, self.steps, self.kills = set(), set(), [], 0
        self._held = []
        self._faults = random.Random(-seed)

    def observe(self, call):
        pass

    def take_steps(self, count, *steps):
        for _ in range(count):
            step = self.rng.choice(steps)
            self.steps.append(step.__name__)
            step()
        self._deliver(self._held)

    def run(self, module, *, kill=None, within=12, refusal="", **options):
        """A third of the runs are killed at a write. A Pod or a job that is under way arrives in the next run.

        A run that is not killed must succeed, or fail with the `refusal` if there is one.
        """
        kill_at = self.rng.randint(1, within) if (self.rng.random() < 1 / 3 if kill is None else kill) else None
        held, self._held = self._held, []
        writes, started, dead = itertools.count(1), threading.Event(), threading.Event()
        arrives_at, holders = self.rng.randint(1, 8), set()

        def choose(call):
            started.wait(30)
            if "/leases" in call.path and call.method in ("POST", "PUT"):
                holders.add(json.loads(call.body)["spec"]["holderIdentity"])
            is_write = (call.method != "GET" and "dryRun" not in call.path) or "drain_node" in call.path
            count = next(writes) if is_write else None
            if count == arrives_at:
                self._deliver(held)
            if count and count == kill_at:
                dead.set()
                process.kill()
            if dead.is_set():
                self._hold(call)
                return "swallowed"
            self.observe(call)
            return self._faults.choice(faults_for(call)) if self._faults.random() < _FAILING else None

        self.proxy.choose = choose
        process = ModuleProcess(module, **self.options, **options)
        started.set()
        result = process.result()
        self._deliver(held)
        if result is None:
            assert dead.is_set(), f"{module} crashed"
            self.kills += 1
            # Requests that the server already has still land.
            self.proxy.settle()
            shorten_leases(self.kube, holders)
        elif refusal:
            assert result.get("failed"), f"{module} did not refuse"
            assert refusal in result["msg"], result["msg"]
        else:
            assert not result.get("failed"), result["msg"]
        return result

    def _hold(self, call):
        if call.creates_pod:
            self.late.add(json.loads(call.body)["metadata"]["name"])
            self._held.append(call)
        elif call.method == "POST" and call.path.endswith("/proxy/api/jobs/"):
            self.late_jobs.add(json.loads(call.body)["submission_id"])
            self._held.append(call)

    def _deliver(self, held):
        while held:
            self.proxy.forward(held.pop())


def killed_after(last, proxy, module, **options):
    """Kills a run as soon as that many of its writes have landed. Returns its result if it made fewer."""
    writes, started = itertools.count(1), threading.Event()

    def choose(call):
        started.wait(30)
        if call.method == "GET" or "dryRun" in call.path or "/selfsubject" in call.path:
            return None
        count = next(writes)
        if count == last:
            proxy.forward(call)
            process.kill()
        return "swallowed" if count >= last else None

    proxy.choose = choose
    process = ModuleProcess(module, **options)
    started.set()
    result = process.result()
    proxy.settle()
    proxy.choose = lambda call: None
    return result
