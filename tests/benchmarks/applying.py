"""Deploys against a real API server with no nodes. Each sample gets an API server of its own."""

import json
import time
from collections import defaultdict
from contextlib import contextmanager
from statistics import median

import yaml

from ansible_collections.rayops.k8s.plugins.filter.ray_render import ray_render
from tests.benchmarks.common import RUNS, Row, add_bystanders, at_most, bench_in, post_all, say, time_playbook
from tests.sandbox.control_plane import control_plane
from tests.support.audit import Audit
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.playbooks import PROJECT_ROOT
from tests.support.tunnel import tunnel_to

#: The server goes on working for a moment after a burst of creates, which is no part of the next run's cost.
_REST_SECONDS = 2


@contextmanager
def fresh_bench():
    with control_plane() as server, bench_in(server) as bench:
        yield bench


def manifest(workers):
    return ray_cluster(groups={"workers": workers}, rayVersion="2.61.0")


def ours(bench, workers):
    (bench.folder / "cluster.yaml").write_text(yaml.safe_dump(manifest(workers)))
    time.sleep(_REST_SECONDS)
    playbook = PROJECT_ROOT / "playbooks/deploy_raycluster.yml"
    return time_playbook(bench, playbook, raycluster_src=bench.folder / "cluster.yaml", raycluster_wait=False)


def peer(bench, workers):
    objects = json.loads(json.dumps(ray_render(manifest(workers), namespace=bench.kube.namespace)))
    (bench.folder / "objects.yaml").write_text(yaml.dump_all(objects, Dumper=yaml.CSafeDumper))
    time.sleep(_REST_SECONDS)
    return time_playbook(bench, [{"kubernetes.core.k8s": {"src": str(bench.folder / "objects.yaml")}}])


def floor(bench, workers):
    time.sleep(_REST_SECONDS)
    trivial = time_playbook(bench, [{"ansible.builtin.ping": {}}]).seconds
    return trivial + post_all(bench, ray_render(manifest(workers), namespace=bench.kube.namespace))


def against_the_peer():
    samples, requests, writes = defaultdict(list), 0, 0
    for run in range(RUNS):
        for workers in (1000, 150):
            say(f"Beside kubernetes.core: run {run + 1} of {RUNS}, {workers} workers")
            for tool in (ours, peer):
                with fresh_bench() as bench:
                    samples[tool, "first", workers].append(tool(bench, workers).seconds)
                    audit = Audit(bench.server, bench.kube.namespace)
                    mark = audit.mark()
                    samples[tool, "again", workers].append(tool(bench, workers).seconds)
                    requests = max(requests, len(audit.requests(since=mark)))
                    writes += len(audit.writes(since=mark))
    seconds = {key: median(values) for key, values in samples.items()}

    def faster(work, step, workers, target):
        mine, theirs = seconds[ours, step, workers], seconds[peer, step, workers]
        return Row(
            work,
            f"{mine:.2f} s; `kubernetes.core` {theirs:.2f} s",
            f"{theirs / mine:.1f} times faster",
            f"at least {target}",
            theirs / mine >= target,
        )

    return [
        faster("Deploy 1,000 workers", "first", 1000, 5),
        faster("No change, 1,000 workers", "again", 1000, 8),
        Row(
            "Its requests",
            f"{requests} requests",
            f"{writes} writes",
            "at most 15, no write",
            requests <= 15 and not writes,
        ),
        faster("No change, 150 workers", "again", 150, 2),
        unchanged(),
    ]


def unchanged():
    with fresh_bench() as bench:
        ours(bench, 2)
        pairs = [(ours(bench, 2), time_playbook(bench, [{"ansible.builtin.debug": None}])) for _ in range(2 * RUNS + 1)]
    mine, least = ([timing.seconds for timing in timings] for timings in zip(*pairs, strict=True))
    return at_most("No change, three Pods", mine, "one `debug` task", least, 1.6)


def bytes_read(bench):
    with tunnel_to(bench.server.url) as tunnel:
        ModuleRunner(kubeconfig=bench.account.kubeconfig)(
            "ray_cluster", definition=manifest(1000), wait=False, proxy=tunnel.url
        )
        return sum(tunnel.received)


def at_size():
    samples, alone, crowded = defaultdict(list), [], []
    for run in range(RUNS):
        for workers in (1000, 10_000):
            say(f"At size: run {run + 1} of {RUNS}, {workers} workers")
            with fresh_bench() as bench:
                for step in ("first", "again"):
                    samples[step, workers].append(ours(bench, workers))
    say("With 5,000 other Pods")
    with fresh_bench() as quiet, fresh_bench() as busy:
        add_bystanders(busy, 5000)
        for bench in (quiet, busy):
            ours(bench, 1000)
        # In turns, so that a drift in the machine's speed hits both alike.
        for _ in range(2 * RUNS + 1):
            alone.append(ours(quiet, 1000).seconds)
            crowded.append(ours(busy, 1000).seconds)
        few, many = bytes_read(quiet), bytes_read(busy)

    rows = []
    for step, work in (("first", "Deploy 10,000 workers"), ("again", "No change, 10,000 workers")):
        small, large = (median(timing.seconds for timing in samples[step, workers]) for workers in (1000, 10_000))
        rows.append(
            Row(
                work,
                f"{large:.2f} s; 1,000: {small:.2f} s",
                f"{large / small:.1f} times",
                "at most 12",
                large / small <= 12,
            )
        )
    largest = samples["first", 10_000] + samples["again", 10_000]
    memory, printed = max(timing.megabytes for timing in largest), max(len(timing.output) for timing in largest)
    ratio = median(crowded) / median(alone)
    return [
        *rows,
        Row("Its largest process", f"{printed} bytes of output", f"{memory:.0f} MB", "under 400 MB", memory < 400),
        Row(
            "No change, beside 5,000 other Pods",
            f"{median(crowded):.2f} s; alone {median(alone):.2f} s",
            f"{ratio:.2f} times",
            "at most 1.1",
            ratio <= 1.1,
        ),
        # Versions have more digits in a busier cluster, and compression varies with the random names.
        Row(
            "Its bytes read",
            f"{many:,}; alone {few:,}",
            f"{many / few:.3f} times",
            "no more, within 1%",
            many / few <= 1.01,
        ),
    ]


def at_the_largest():
    samples = defaultdict(list)
    for run in range(RUNS):
        for workers in (10_000, 50_000):
            with fresh_bench() as bench:
                for step in ("Deploy", "No change,"):
                    samples[step, workers].append(ours(bench, workers))
                    say(
                        f"Run {run + 1} of {RUNS}: {step} {workers} workers, {samples[step, workers][-1].seconds:.1f} s"
                    )
    memory = max(timing.megabytes for timings in samples.values() for timing in timings)
    seconds = {key: [timing.seconds for timing in timings] for key, timings in samples.items()}
    return [
        *(
            at_most(f"{step} 50,000 workers", seconds[step, 50_000], "10,000:", seconds[step, 10_000], 6.25)
            for step in ("Deploy", "No change,")
        ),
        Row("Its largest process", "peak resident memory", f"{memory:.0f} MB", "under 600 MB", memory < 600),
    ]
