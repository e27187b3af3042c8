"""The stand-in's heads, on the simulated clock. An entrypoint or an import path says what its code does."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tests.support.stand_in_ray.head import Head, ray_process

#: The start of an import path: the application runs at once, fails, or takes SLOW_SECONDS to load.
GOOD, BROKEN, SLOW = "good", "broken", "slow"
#: Or it runs, and answers all requests with 500, every twentieth with 500, or all of them ten times as slowly.
FAILING, FLAKY, SLUGGISH = "failing", "flaky", "sluggish"
SLOW_SECONDS = 40
_ATTEMPT = "rayops.k8s/attempt"


def entrypoint(seconds, exit_code=0, log_bytes=0):
    return f"work {seconds} {exit_code} {log_bytes}"


def version_in(config):
    """Of a Serve config."""
    return "".join(item["import_path"].partition(":")[0] for item in config["applications"])


@dataclass
class Submission:
    job: object
    head: object
    actor: object
    time: float
    #: When it ended, or its head did.
    end: float = math.inf

    @property
    def mark(self):
        """NAME/ATTEMPT of its RayJob."""
        return self.job.body.get("metadata", {}).get(_ATTEMPT, "")

    @property
    def name(self):
        return self.mark.partition("/")[0]


class Loading(NamedTuple):
    """From then on, a cluster's Serve has that version in that status. Both are empty for a head that has gone."""

    time: float
    actor: object
    cluster: str
    version: str
    status: str


class Ray:
    def __init__(self, scheduler, store, random):
        self.jobs = []
        self.loadings = []
        #: By the name of their Pod, while they run.
        self.heads = {}
        self._scheduler = scheduler
        self._store = store
        self._random = random
        self._actor = None
        store.listeners.append(self._on_change)
        # What the stand-in's heads read and write.
        self.submissions, self.serve_configs, self.drains, self.work, self.ended = [], [], [], {}, {}
        self.counters = lambda pod: {}
        self.version, self.replica_cpus, self.loading_outcome = "2.61.0", 0.1, ("DEPLOYING", "")

    def head_of(self, pod):
        """Of that Pod's cluster, if Ray runs in both."""
        cluster = pod.labels.get("ray.io/cluster") if ray_process(pod) else None
        return next((head for head in self.heads.values() if head.cluster == cluster), None)

    def answer(self, actor, head, method, url, headers, body, port, pod):
        self._actor, self._head, configs = actor, head, len(self.serve_configs)
        status, content = head.answer(method, url, headers, body, port, pod)
        if self.serve_configs[configs:]:
            self._load(head, version_in(self.serve_configs[-1].config))
        if method != "GET":
            self._note_ends()
        return status, content

    def application(self, head, *_):
        return (500, "Internal Server Error") if version_in(head.serve.config).startswith(FAILING) else (200, "Hello")

    def on_submit(self, job):
        if job.body["entrypoint"] == "true":
            # It only takes the id of a stopped attempt.
            job.finish()
            return
        self.jobs.append(submission := Submission(job, self._head, self._actor, self._scheduler.now))
        seconds, exit_code, log_bytes = job.body["entrypoint"].split()[-3:]
        job.log = f"{job.id} has started\n"
        self._scheduler.later(float(seconds), self._end, submission, int(exit_code), int(log_bytes))

    def _end(self, submission, exit_code, log_bytes):
        if submission.end == math.inf:
            log = f"{'.' * 99}\n" * (log_bytes // 100) + f"{submission.job.id} has ended\n"
            submission.job.fail(log, exit_code) if exit_code else submission.job.finish(log)
            self._note_ends()

    def _note_ends(self):
        for one in self.jobs:
            if one.end == math.inf and (one.job.status != "RUNNING" or one.head not in self.heads.values()):
                one.end = self._scheduler.now

    def _load(self, head, version):
        status = "RUNNING" if head.serve.is_running else "DEPLOYING"
        self.loadings.append(loading := Loading(self._scheduler.now, self._actor, head.cluster, version, status))
        if status == "DEPLOYING":
            seconds = SLOW_SECONDS if version.startswith(SLOW) else self._random.uniform(0.2, 1.5)
            self._scheduler.later(seconds, self._end_loading, head, loading)

    def _end_loading(self, head, loading):
        if next(one for one in reversed(self.loadings) if one.cluster == head.cluster) is loading:
            is_broken = loading.version.startswith(BROKEN)
            status, message = (
                ("DEPLOY_FAILED", f"No module named {loading.version!r}") if is_broken else ("RUNNING", "")
            )
            head.serve.end_loading(status, message)
            self.loadings.append(loading._replace(time=self._scheduler.now, actor=None, status=status))

    def _on_change(self, change):
        if change.plural != "pods":
            return
        pod, runs = change.object, bool(change.after and ray_process(change.after))
        if not runs:
            self.work.pop(pod.name, None)
        if pod.labels.get("ray.io/node-type") != "head" or runs == (pod.name in self.heads):
            return
        if runs:
            self.heads[pod.name] = Head(self, self._store, pod)
            return
        head = self.heads.pop(pod.name)
        head.jobs.temp.cleanup()
        self.loadings.append(Loading(self._scheduler.now, None, head.cluster, "", ""))
        self._note_ends()

    def close(self):
        for head in self.heads.values():
            head.jobs.temp.cleanup()
