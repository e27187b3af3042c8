"""Real Ray: how soon the keeper has a RayService answering again after its head is deleted."""

import time

from tests.benchmarks.common import Row, namespace_of, say
from tests.sandbox import full_cluster
from tests.support.clusters import condition, is_ready, pods, uids
from tests.support.redis import WITH_REDIS, start_redis
from tests.support.services import await_answer, edited, example_service, selected_cluster, start_client, stored_service
from tests.support.waiting import eventually


def seconds_to_answer(server, fault_tolerant):
    """From when the new head is Ready."""
    with namespace_of(server) as (kube, run):
        code, service = example_service(server.image)
        if fault_tolerant:
            start_redis(server, kube)
            service = edited(service, {"rayClusterConfig.gcsFaultToleranceOptions": WITH_REDIS})
        run("ray_service", definition=[code, service], keeper=True)
        start_client(kube, server.image)
        cluster = selected_cluster(kube)
        (old,) = pods(kube, "headgroup", cluster)
        kube.delete("pods", old["metadata"]["name"])
        eventually(lambda: uids(filter(is_ready, pods(kube, "headgroup", cluster))) - uids([old]), timeout=300)
        started = time.monotonic()
        eventually(lambda: condition(stored_service(kube, "status"), "Ready")["status"] == "True", timeout=300)
        await_answer(kube, "Hello")
        return time.monotonic() - started


def measure():
    say("A RayService that loses its head")
    with full_cluster() as server:
        times = {title: seconds_to_answer(server, title == "with") for title in ("without", "with")}
    return [
        Row(
            f"A RayService loses its head, {title} fault tolerance",
            "new head Ready to service Ready and an answer",
            f"{seconds:.1f} s",
            "within 15 s",
            seconds <= 15,
        )
        for title, seconds in times.items()
    ]
