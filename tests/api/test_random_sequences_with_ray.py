"""Seeded random lives of a job, a cron job, a service and a busy cluster, with a fifth of all requests failing.

Each seed leads the four side by side in one namespace. There is one seed for every six of RAYOPS_SEQUENCES.
"""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import condition, names, pods, with_container, with_group
from tests.support.fault_proxy import fault_proxy
from tests.support.faulty_runs import SEQUENCES, FaultyRuns
from tests.support.invariants import (
    History,
    check_history,
    check_serve_service,
    check_submissions,
    early_deletion,
    early_traffic,
    edition,
)
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.services import cluster_names, edited, example_service, selected_cluster, stored_service

STEPS = 5


class Life(FaultyRuns):
    NAME = ""

    def __init__(self, seed, kube, proxy, token, ray, folder):
        super().__init__(seed, kube, proxy, token)
        self.ray, self.folder = ray, folder
        #: Rules that a request broke as it was sent.
        self.broken = []


class Jobs(Life):
    """Each edition has code of its own, and runs on the job's own cluster or on one that is already there."""

    NAME = "job"

    def live(self):
        self.edition = 0
        self.run("ray_cluster", definition=ray_cluster("job-host", groups={}), kill=False)
        self.edit(kill=False)
        self.take_steps(STEPS, self.submit, self.edit, self.edit, self.finish, self.stop)
        assert self.finish(kill=False)["logs"] == f"edition {self.edition}\n"

    def submit(self, wait=False, **options):
        job = {"definition": self.manifest, "working_dir": str(self.folder), "allow_restart": True}
        return self.run("ray_job", wait=wait, **job, **options)

    def edit(self, **options):
        self.edition += 1
        (self.folder / "train.py").write_text(f"edition {self.edition}\n")
        own = self.rng.random() < 0.5
        where = (
            {"rayClusterSpec": ray_cluster()["spec"]} if own else {"clusterSelector": {"ray.io/cluster": "job-host"}}
        )
        self.manifest = ray_job("cat train.py", shutdownAfterJobFinishes=own, **where)
        self.submit(within=20 if own else 6, **options)

    def finish(self, **options):
        def end(job):
            if job.files["train.py"] == f"edition {self.edition}\n":
                job.execute()

        self.ray.on_submit = end
        for job in list(self.ray.submissions):
            end(job)
        try:
            return self.submit(wait=True, within=6, **options)
        finally:
            self.ray.on_submit = lambda job: None

    def stop(self):
        self.run("ray_job", name="job", state="stopped", within=3)
        self.edit()

    def check(self, _events):
        check_submissions(self.ray.submissions, "job-host", self.late_jobs)
        assert {name for name in cluster_names(self.kube) if name.startswith("job")} == {"job-host"}


class CronJobs(Life):
    """No keeper runs, so no tick falls due: these are the steps that tasks take."""

    NAME = "nightly"

    def live(self):
        self.run("ray_cluster", definition=ray_cluster("nightly-host", groups={}), kill=False)
        self.schedule(kill=False)
        self.take_steps(STEPS, self.schedule, self.schedule, self.remove)
        self.schedule(kill=False)

    def schedule(self, **options):
        where = {"rayClusterSpec": ray_cluster()["spec"]}
        where = self.rng.choice([where, {"clusterSelector": {"ray.io/cluster": "nightly-host"}}])
        self.manifest = ray_cron_job(f"{self.rng.randint(0, 59)} 3 29 2 *", **where)
        record = self.kube.get("configmaps", "nightly-raycronjob")
        if record and json.loads(record["data"]["state"]).get("deleting"):
            # A teardown was killed halfway. Do as the refusal says.
            self.run("ray_cron_job", definition=self.manifest, kill=False, refusal="Run the teardown to its end")
            assert self.kube.get("configmaps", "nightly-raycronjob") == record
            self.remove(kill=False)
        self.run("ray_cron_job", definition=self.manifest, wait=False, **options)

    def remove(self, **options):
        self.run("ray_cron_job", name="nightly", state="absent", within=6, **options)

    def check(self, _events):
        stored = json.loads(self.kube.get("configmaps", "nightly-raycronjob")["data"]["manifest"])
        assert stored["spec"]["schedule"] == self.manifest["spec"]["schedule"]
        assignment = self.kube.get("configmaps", "nightly-raycronjob-keeper")["metadata"]["uid"]
        for resource, name in (("deployments", "rayops-keeper"), ("roles", "nightly-raycronjob-keeper")):
            assert assignment in {
                owner["uid"] for owner in self.kube.get(resource, name)["metadata"]["ownerReferences"]
            }


class Service(Life):
    """An application loads for as long as a run takes to send 25 requests."""

    NAME = "greeter"
    WORKER = "rayClusterConfig.workerGroupSpecs.0"

    def live(self):
        code, self.manifest = example_service(rayClusterDeletionDelaySeconds=self.rng.randint(0, 1))
        self.kube.create(code)
        self.sent = self.loading = 0
        self.ray.hold_serve()
        self.deploy(kill=False, wait=True)
        self.take_steps(STEPS, self.deploy, self.configure, self.upgrade, self.upgrade, self.scale, self.exclude_head)
        self.deploy(kill=False, wait=True)

    def observe(self, call):
        sent, self.sent = self.sent, len(self.ray.serve_configs)
        self.loading = 25 if sent != self.sent else self.loading - 1
        if self.loading == 0:
            self.ray.release_serve()
            self.ray.hold_serve()
        self.broken += early_traffic(call, "greeter-serve-svc", self.ray.serves)

    def deploy(self, edits=None, **options):
        self.manifest = edited(self.manifest, edits or {})
        self.run("ray_service", definition=self.manifest, **{"wait": self.rng.random() < 0.7, **options})

    def configure(self):
        greeting = "serveConfigV2.applications.0.deployments.0.user_config.greeting"
        self.deploy({greeting: self.rng.choice(["Hello", "Howdy", "Hi"])}, within=4)

    def upgrade(self):
        variable = {"name": "EDITION", "value": str(self.rng.randint(1, 2))}
        self.deploy({f"{self.WORKER}.template.spec.containers.0.env.1": variable}, within=35)

    def scale(self):
        self.deploy({f"{self.WORKER}.replicas": self.rng.randint(1, 3)})

    def exclude_head(self):
        self.deploy(
            {"excludeHeadPodFromServeSvc": not self.manifest["spec"].get("excludeHeadPodFromServeSvc")}, within=4
        )

    def check(self, events):
        check_serve_service(events, "greeter-serve-svc")
        spec, cluster = self.manifest["spec"], selected_cluster(self.kube)
        assert {name for name in cluster_names(self.kube) if name.startswith("greeter")} == {cluster}
        assert selected_cluster(self.kube, "greeter-head-svc") == cluster
        (group,) = spec["rayClusterConfig"]["workerGroupSpecs"]
        found = [edition(pod["spec"]) for pod in pods(self.kube, "workers", cluster)]
        assert found == [edition(group["template"]["spec"])] * group["replicas"]
        last = [sent.config for sent in self.ray.serve_configs if sent.cluster == cluster][-1]
        assert last["applications"] == spec["serveConfigV2"]["applications"]
        assert condition(stored_service(self.kube, "status"), "Ready")["status"] == "True"


class Drains(Life):
    """A task on a node that drains goes on until Ray has been asked for its nodes four more times."""

    NAME = "demo"

    def live(self):
        self.manifest, self.ends = ray_cluster(groups={"workers": 3}), {}
        self.surge = self.rng.randint(0, 1)
        self.options |= {"max_surge": self.surge, "max_unavailable": 2}
        self.deploy(kill=False)
        self.take_steps(STEPS, self.deploy, self.scale, self.scale, self.roll)
        self.deploy(kill=False)

    def drained(self):
        return {drain.pod for drain in list(self.ray.drains) if drain.accepted and drain.pod.startswith("demo-")}

    def observe(self, call):
        self.broken += early_deletion(call, self.drained(), self.ray.work)
        asked = sum((request.cluster, request.path) == ("demo", "/nodes") for request in list(self.ray.requests))
        for pod in self.drained():
            if asked >= self.ends.setdefault(pod, asked + 4):
                self.ray.end_work(pod)

    def give_work(self):
        workers = names(pods(self.kube, "workers"))
        for pod in workers:
            if self.rng.random() < 0.7 and pod not in self.drained():
                self.ray.put_work(pod)
        return workers

    def deploy(self, **options):
        self.run("ray_cluster", definition=self.manifest, **options)

    def scale(self):
        workers = self.give_work()
        named = self.rng.sample(workers, min(len(workers), self.rng.randint(0, 1)))
        self.run("ray_worker_group", cluster="demo", replicas=self.rng.randint(0, 3), workers_to_delete=named)

    def roll(self):
        self.give_work()
        self.manifest = with_container(self.manifest, env=[{"name": "EDITION", "value": str(self.rng.randint(1, 3))}])
        self.manifest = with_group(self.manifest, replicas=self.rng.randint(1, 3))
        self.deploy()

    def check(self, events):
        check_history(events, surge=self.surge, lost=(), late=self.late, drained=self.drained())
        (group,), workers = self.manifest["spec"]["workerGroupSpecs"], pods(self.kube, "workers")
        assert [edition(pod["spec"]) for pod in workers] == [edition(group["template"]["spec"])] * group["replicas"]
        assert not self.drained() & set(names(workers)), "a worker that Ray has let go is still there"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(1, max(SEQUENCES // 6, 1) + 1))
@pytest.mark.extended
def test_jobs_services_and_drains_converge_within_the_rules(server, kube, editor, account, ray, tmp_path, seed):
    history, admin = History(server, kube), account("admin")

    def lead(number, kind):
        with fault_proxy(server) as proxy:
            token = admin.token if kind is CronJobs else editor.token
            life = kind(4 * seed + number, kube, proxy, token, ray, tmp_path)
            try:
                life.live()
            except AssertionError as error:
                life.broken.append(str(error))
            return life

    with ThreadPoolExecutor() as pool:
        lives = list(pool.map(lead, range(4), (Jobs, Service, Drains, CronJobs)))
    events = history.end()

    faults = sum((life.proxy.injected for life in lives), Counter())
    print(f"{faults.total() - faults[None]} faults, {sum(life.kills for life in lives)} kills")
    try:
        assert [(life.NAME, life.steps, life.broken) for life in lives if life.broken] == []
        for life in lives:
            life.check(events)
    except AssertionError as error:
        error.add_note(f"The history is in {history.keep(tmp_path, f'seed-{seed}')}")
        raise
    assert all(faults[fault] for fault in ("dropped after", "429 with Retry-After"))
