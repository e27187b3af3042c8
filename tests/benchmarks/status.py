"""The status tables for one record and for a hundred, with the stand-in for Ray's dashboard."""

from statistics import median

from tests.benchmarks.common import RUNS, Row, at_most, bench_in, say, time_playbook
from tests.sandbox.control_plane import control_plane
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.objects import ray_cron_job, ray_job
from tests.support.services import example_service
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


def seconds_for_overview(bench, count):
    timings = [
        time_playbook(bench, "playbooks/ray_status.yml", ray_namespaces=bench.kube.namespace) for _ in range(RUNS)
    ]
    assert all(timing.output.count(f'"{bench.kube.namespace}  Ray') == count for timing in timings), timings[0].output
    return [timing.seconds for timing in timings]


def of_everything():
    """Forty clusters, forty finished jobs with a full stored log, ten services and ten cron jobs."""
    say("The status of everything")
    with control_plane() as server, stand_in_node(server), bench_in(server, "admin") as bench:
        run, on_c0 = ModuleRunner(kubeconfig=bench.account.kubeconfig), {"clusterSelector": {"ray.io/cluster": "c0"}}
        with Kubelet(bench.kube, interval=0.5) as kubelet, stand_in_ray(server, bench.kube, kubelet) as ray:
            ray.on_submit = lambda job: job.fail(f"{'.' * 99}\n" * 3000)
            run("ray_cluster", definition=ray_cluster("c0"), keeper=False)
            one = seconds_for_overview(bench, 1)
            for number in range(1, 40):
                run("ray_cluster", definition=ray_cluster(f"c{number}"), wait=False, keeper=False)
            for number in range(40):
                run.failing("ray_job", definition=ray_job(name=f"j{number}", **on_c0), keeper=False)
            for number in range(10):
                run("ray_service", definition=list(example_service()), name=f"s{number}", keeper=False)
                run("ray_cron_job", definition=ray_cron_job(**on_c0), name=f"n{number}", wait=False)
            hundred = seconds_for_overview(bench, 100)
    return [at_most("`ray_status.yml` on 100 records", hundred, "one:", one, 3)]
