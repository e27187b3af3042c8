"""The keeper under many jobs: its memory, its requests, and how it fares beside heads that do not answer."""

import time
from contextlib import contextmanager

from tests.benchmarks.common import RUNS, Row, bench_in, say
from tests.sandbox.control_plane import control_plane
from tests.support.audit import Audit
from tests.support.keeper import running_keeper
from tests.support.keeper_load import cron_jobs_on_one_cluster, jobs_on, keepers_requests, log_of, lose_a_worker, tick
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.objects import ray_job
from tests.support.stand_in_ray.ray import stand_in_ray
from tests.support.waiting import eventually

HISTORY, TICKS = 3, 5
QUIET_SECONDS = 60


@contextmanager
def _bench():
    with (
        control_plane() as server,
        stand_in_node(server),
        bench_in(server, "admin") as bench,
        Kubelet(bench.kube) as kubelet,
        stand_in_ray(server, bench.kube, kubelet) as ray,
    ):
        yield bench, ModuleRunner(kubeconfig=bench.account.kubeconfig), ray


def with_cron_jobs():
    say("The keeper with 50 cron jobs")
    with _bench() as (bench, run, ray):
        crons, log = cron_jobs_on_one_cluster(run, 50, history_limit=HISTORY), log_of(5)
        ray.on_submit = lambda job: job.finish(log)
        with running_keeper(bench.server, bench.kube, bench.folder) as keeper:
            peaks = []
            for number in range(TICKS):
                tick(bench.kube, crons, 20 - number)
                peaks.append(keeper.peak_megabytes())
                say(f"Tick {number + 1}: {peaks[-1]:.1f} MB")
    measured = f"after one tick {peaks[0]:.1f} MB; after {TICKS}"
    return [
        Row("50 cron jobs whose jobs log 5 MB each", measured, f"{peaks[-1]:.1f} MB", "under 80 MB", peaks[-1] < 80)
    ]


def with_running_jobs():
    say("The keeper with 100 running jobs")
    with _bench() as (bench, run, ray):
        jobs_on(run, [f"shared-{number}" for number in range(5)], 10)
        for number in range(50):
            manifest = ray_job(name=f"own-{number}", rayClusterSpec=ray_cluster(groups={})["spec"])
            run("ray_job", definition=manifest, keeper=True, wait=False)
        audit = Audit(bench.server, bench.kube.namespace)
        with running_keeper(bench.server, bench.kube, bench.folder):
            eventually(lambda: len({one.path for one in ray.requests if one.route == "direct"}) >= 100, timeout=300)
            time.sleep(10)
            mark, asked, started = audit.mark(), len(ray.requests), time.monotonic()
            time.sleep(QUIET_SECONDS)
            count, seconds = len(keepers_requests(audit, mark)), time.monotonic() - started
            measured = f"{count} requests in {seconds:.0f} s; to Ray {len(ray.requests) - asked}"
    rate = count / seconds
    return [
        Row("Requests to the API server for 100 running jobs", measured, f"{rate:.1f} a second", "under 10", rate < 10)
    ]


def with_silent_heads():
    say("The keeper beside heads that do not answer")
    rows = []
    for heads, jobs_each, work in [(1, 16, "16 jobs on a silent head"), (50, 1, "50 silent heads with a job each")]:
        slowest = _slowest_repair(heads, jobs_each)
        rows.append(
            Row(
                f"A worker is replaced beside {work}",
                f"slowest of {RUNS}",
                f"{slowest:.2f} s",
                "within 2 s",
                slowest < 2,
            )
        )
    return rows


def _slowest_repair(heads, jobs_each):
    with _bench() as (bench, run, ray):
        silent = [f"silent-{number}" for number in range(heads)]
        run("ray_cluster", definition=ray_cluster(), keeper=True, wait=False)
        jobs_on(run, silent, jobs_each)
        with running_keeper(bench.server, bench.kube, bench.folder):
            eventually(lambda: len({one.path for one in ray.requests if one.route == "direct"}) >= heads * jobs_each)
            ray.silent.update(silent)
            eventually(lambda: len(ray.unanswered) >= min(4 * heads, 8), interval=0.01)
            return max(_repair_and_pause(bench.kube) for _ in range(RUNS))


def _repair_and_pause(kube):
    seconds = lose_a_worker(kube)
    # A group that keeps losing Pods is repaired ever more slowly.
    time.sleep(6)
    return seconds
