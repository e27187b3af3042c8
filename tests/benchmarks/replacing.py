"""How soon the keeper replaces a worker, on real Ray in the full sandbox."""

import time

from tests.benchmarks.common import RUNS, Row, namespace_of, say
from tests.sandbox import full_cluster
from tests.support.clusters import is_ready, names, pods
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually


def seconds_to_replace(kube):
    before = names(pods(kube, "workers"))
    started = time.monotonic()
    kube.delete("pods", before[0])
    eventually(lambda: set(names(pods(kube, "workers"))) - set(before), interval=0.02)
    seconds = time.monotonic() - started
    eventually(lambda: all(map(is_ready, pods(kube))), timeout=120)
    return seconds


def measure():
    say("The keeper on real Ray")
    with full_cluster() as server, namespace_of(server) as (kube, run):
        run("ray_cluster", definition=ray_cluster(image=server.image, groups={"workers": 2}), keeper=True)
        slowest = max(seconds_to_replace(kube) for _ in range(RUNS))
    return [
        Row(
            "The keeper replaces a deleted worker", f"slowest of {RUNS}", f"{slowest:.2f} s", "within 2 s", slowest <= 2
        )
    ]
