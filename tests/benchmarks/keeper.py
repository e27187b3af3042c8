"""The keeper's memory. It runs from its ConfigMap, as a process beside a real API server."""

import time
from statistics import median

from tests.benchmarks.common import RUNS, Row, add_bystanders, bench_in, say
from tests.sandbox.control_plane import control_plane
from tests.support.clusters import is_ready, uids
from tests.support.keeper import running_keeper
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.waiting import eventually

HEADS = "ray.io/node-type=head"


def sample():
    with control_plane() as server, stand_in_node(server), bench_in(server, "admin") as bench:
        run = ModuleRunner(kubeconfig=bench.account.kubeconfig)
        with Kubelet(bench.kube):
            run("ray_cluster", definition=ray_cluster(groups={"workers": 999}), keeper=True)
        with running_keeper(server, bench.kube, bench.folder) as keeper:
            # A repair lists every Pod afresh, which is the most that the keeper ever does at once.
            bench.kube.delete("pods", bench.kube.list_metadata("pods")[-1]["metadata"]["name"], grace=0)
            eventually(lambda: keeper.metric("actions_total") and keeper.metric("cached_pods") == 1000)
            time.sleep(2)
            before = keeper.resident_megabytes()
            add_bystanders(bench, 5000, with_events=True)
            eventually(lambda: keeper.metric("unhealthy_events_total") == 5000)
            return before, keeper.resident_megabytes()


def outage():
    """100 clusters lose their heads at once. Returns the Leases lost, and the most memory seen."""
    with control_plane() as server, stand_in_node(server), bench_in(server, "admin") as bench, Kubelet(bench.kube):
        run, kube = ModuleRunner(kubeconfig=bench.account.kubeconfig), bench.kube
        for number in range(100):
            run("ray_cluster", definition=ray_cluster(f"demo-{number}"), keeper=True, wait=False)
        with running_keeper(server, kube, bench.folder) as keeper:
            eventually(lambda: keeper.metric("passes_total") >= 100)
            lost, memory = set(uids(kube.list("pods", HEADS))), []
            kube.request("DELETE", f"{kube.path('pods')}?labelSelector={HEADS}&gracePeriodSeconds=0")

            def all_are_back():
                memory.append(keeper.resident_megabytes())
                return len(set(uids(filter(is_ready, kube.list("pods", HEADS)))) - lost) == 100

            eventually(all_are_back, timeout=300, interval=1)
            return keeper.metric("leases_lost_total"), max(memory)


def measure():
    say("The keeper's memory")
    before, after = map(median, zip(*[sample() for _ in range(RUNS)], strict=True))
    leases_lost, most = outage()
    return [
        Row("Keeper with 1,000 Ray Pods", "resident memory", f"{before:.1f} MB", "under 80 MB", before < 80),
        Row(
            "After 5,000 other Pods and their events",
            f"{after:.1f} MB",
            f"{after / before:.3f} times",
            "at most 1.05",
            after / before <= 1.05,
        ),
        Row(
            "100 clusters lose their heads at once",
            f"{leases_lost} Leases lost",
            f"{most:.1f} MB",
            "none, under 80 MB",
            not leases_lost and most < 80,
        ),
    ]
