"""A folder of manifests that has not changed. Each is a cluster with a head and a worker."""

import yaml

from tests.benchmarks.common import RUNS, at_most, bench_in, say, time_playbook
from tests.sandbox.control_plane import control_plane
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.manifests import ray_cluster


def seconds_with_no_change(server, count):
    say(f"A folder of {count}")
    with bench_in(server) as bench:
        (folder := bench.folder / "manifests").mkdir()
        for number in range(count):
            (folder / f"c{number}.yaml").write_text(yaml.safe_dump(ray_cluster(f"c{number}")))
        variables = {"ray_src": folder, "ray_set": "all", "ray_prune": True}
        with Kubelet(bench.kube, interval=0.5):
            say(f"It came up in {time_playbook(bench, 'playbooks/apply_ray.yml', **variables).seconds:.0f} s")
        timings = [time_playbook(bench, "playbooks/apply_ray.yml", **variables) for _ in range(RUNS)]
    assert all("changed=0" in timing.output for timing in timings), timings[0].output
    return [timing.seconds for timing in timings]


def measure():
    with control_plane() as server, stand_in_node(server):
        one, hundred, thousand = (seconds_with_no_change(server, count) for count in (1, 100, 1000))
    return [
        at_most("No change, a folder of 100 manifests", hundred, "one:", one, 3),
        at_most("No change, a folder of 1,000", thousand, "100:", hundred, 12),
    ]
