"""Rollouts with drains, against the stand-in for Ray. Each sample gets an API server of its own."""

import json
from statistics import median

from tests.benchmarks.applying import fresh_bench, manifest
from tests.benchmarks.common import RUNS, Row, at_most, say, time_playbook
from tests.support.clusters import with_container
from tests.support.mirror import mirrored
from tests.support.stand_in_ray.ray import stand_in_ray
from tests.support.tunnel import tunnel_to

BATCH = 10


def roll(workers):
    """Its seconds, and the bytes that it reads for each batch, from Kubernetes and from Ray."""
    with fresh_bench() as bench, mirrored(bench.server, bench.kube) as (kube, kubelet):
        source = bench.folder / "cluster.yaml"
        with stand_in_ray(bench.server, kube, kubelet) as ray, tunnel_to(bench.server.url) as tunnel:
            source.write_text(json.dumps(manifest(workers)))
            time_playbook(bench, "playbooks/deploy_raycluster.yml", raycluster_src=source)
            source.write_text(json.dumps(with_container(manifest(workers), image="rayproject/ray:next")))
            options = {"raycluster_src": source, "raycluster_max_unavailable": BATCH}
            timing = time_playbook(bench, "playbooks/deploy_raycluster.yml", {"K8S_AUTH_PROXY": tunnel.url}, **options)
            assert sum(drain.accepted for drain in ray.drains) == workers
            return timing.seconds, sum(tunnel.received) / (workers / BATCH)


def measure():
    samples = {100: [], 1000: []}
    for run in range(RUNS):
        for workers, found in samples.items():
            found.append(roll(workers))
            say(f"Rollout {run + 1}, {workers} workers: {found[-1][0]:.1f} s, {found[-1][1]:,.0f} bytes a batch")
    (short, few), (long, many) = (zip(*found, strict=True) for found in samples.values())
    few, many = median(few), median(many)
    measured = f"{many / 1e6:.2f} MB; at 100 {few / 1e6:.2f} MB"
    return [
        Row(
            "Bytes read for each batch of a rollout of 1,000",
            measured,
            f"{many / few:.2f} times",
            "at most 2",
            many <= 2 * few,
        ),
        at_most("A rollout of 1,000 workers, ten at a time", long, "of 100", short, 12),
    ]
