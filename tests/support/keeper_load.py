"""Work for the keeper, shared by its tests and its benchmarks. `run` has the namespace's admin role."""

import json
import time
from functools import partial

from tests.support.clusters import names, pods
from tests.support.cron_jobs import miss_a_tick
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.waiting import eventually


def jobs_on(run, clusters, jobs_each):
    """Makes those clusters, with running jobs that the keeper follows."""
    for cluster in clusters:
        run("ray_cluster", definition=ray_cluster(cluster, groups={}))
        for number in range(jobs_each):
            manifest = ray_job(name=f"{cluster}-{number}", clusterSelector={"ray.io/cluster": cluster})
            run("ray_job", definition=manifest, keeper=True, wait=False)


def cron_jobs_on_one_cluster(run, count, **options):
    """Returns their names. No tick comes by itself."""
    run("ray_cluster", definition=ray_cluster(groups={}))
    manifest = ray_cron_job("@yearly", clusterSelector={"ray.io/cluster": "demo"})
    crons = [f"cron-{number}" for number in range(count)]
    for name in crons:
        run("ray_cron_job", definition={**manifest, "metadata": {"name": name}}, wait=False, **options)
    return crons


def log_of(megabytes):
    return "".join(f"step {number:>7}: {'loss 0.25, ' * 7}done....\n" for number in range(int(megabytes * 10_000)))


def tick(kube, crons, minutes_ago):
    """Has each start a job, and returns once the ends of all their logs are stored."""
    pending = [f"{miss_a_tick(kube, minutes_ago, name)}-rayjob" for name in crons]

    def is_stored(name):
        data = (kube.get("configmaps", name) or {}).get("data", {})
        return data.get("logs") and json.loads(data["status"])["jobDeploymentStatus"] == "Complete"

    for name in pending:
        eventually(partial(is_stored, name), timeout=300, interval=0.5)


def keepers_requests(audit, since):
    """But for its watches, which the API server ends now and then."""
    return [one for one in audit.requests(since) if one.user.endswith(":rayops-keeper") and one.verb != "watch"]


def lose_a_worker(kube):
    """Of the cluster demo. Returns the seconds until there is another."""
    (lost,), started = names(pods(kube, "workers")), time.monotonic()
    kube.delete("pods", lost, grace=0)
    eventually(lambda: set(names(pods(kube, "workers"))) - {lost}, timeout=180, interval=0.05)
    return time.monotonic() - started
