"""The status table for one cluster and for a hundred, with the stand-in for Ray's dashboard."""

from statistics import median

from tests.benchmarks.common import RUNS, Row, bench_in, say, time_playbook
from tests.sandbox.control_plane import control_plane
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.stand_in_ray.ray import stand_in_ray
from tests.support.waiting import eventually


def seconds_for_table(bench, count):
    eventually(lambda: all(pod["status"]["phase"] == "Running" for pod in bench.kube.list("pods")), timeout=120)
    timings = [
        time_playbook(bench, "playbooks/raycluster_status.yml", raycluster_namespaces=bench.kube.namespace)
        for _ in range(RUNS)
    ]
    assert all(timing.output.count("0/1   0/0") == count for timing in timings), timings[0].output
    return median(timing.seconds for timing in timings)


def measure():
    say("The status table")
    with control_plane() as server, stand_in_node(server), bench_in(server) as bench:
        run, seconds = ModuleRunner(kubeconfig=bench.account.kubeconfig), []
        with Kubelet(bench.kube, interval=2) as kubelet, stand_in_ray(server, bench.kube, kubelet):
            for numbers in (range(1), range(1, 100)):
                for number in numbers:
                    run("ray_cluster", definition=ray_cluster(f"c{number}"), wait=False)
                seconds.append(seconds_for_table(bench, numbers.stop))
    one, hundred = seconds
    measured = f"{hundred:.2f} s; one: {one:.2f} s"
    return [
        Row("The status table of 100 clusters", measured, f"{hundred / one:.1f} times", "at most 3", hundred <= 3 * one)
    ]
