"""Whole playbooks against `kubectl create` and KubeRay's real operator, taking turns."""

import json
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from datetime import datetime
from statistics import median

from tests.benchmarks.applying import floor, manifest
from tests.benchmarks.common import RUNS, Row, at_most, bench_in, say, time_playbook
from tests.sandbox import control_plane, full_cluster
from tests.support.clusters import is_ready
from tests.support.kuberay import kuberay_crds, operator
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import example_service
from tests.support.waiting import eventually

WORKS = {
    "cluster": ("A head and two workers, to Ready", "deploy_raycluster.yml", "raycluster", 0.85),
    "job": ("A job on its own cluster, until its Pods are gone", "run_rayjob.yml", "rayjob", 0.7),
    "service": ("A service, to Ready", "deploy_rayservice.yml", "rayservice", 0.85),
}


def documents(work, server):
    fields = {"rayVersion": server.ray_version, "authOptions": {"mode": "token"}}
    if work == "service":
        code, service = example_service(server.image)
        service["spec"]["serveConfigV2"] = json.dumps(service["spec"]["serveConfigV2"])
        return [code, service]
    cluster = ray_cluster(image=server.image, groups={"workers": 2 if work == "cluster" else 1}, **fields)
    script = "python -c 'import ray; print(ray.get(ray.remote(lambda: 42).remote()))'"
    job = ray_job(script, rayClusterSpec=cluster["spec"], shutdownAfterJobFinishes=True)
    return [cluster if work == "cluster" else job]


def write(bench, objects):
    path = bench.folder / "manifest.yaml"
    path.write_text("\n---\n".join(map(json.dumps, objects)))
    return path


def ours(bench, work):
    _, playbook, role, _ = WORKS[work]
    source = write(bench, documents(work, bench.server))
    return time_playbook(bench, f"playbooks/{playbook}", **{f"{role}_src": source}).seconds


def theirs(bench, work):
    kube, objects = bench.kube, documents(work, bench.server)
    source, started = write(bench, objects), time.monotonic()
    kube.kubectl("create", "--filename", str(source))
    condition = {
        "cluster": "condition=RayClusterProvisioned",
        "job": "jsonpath={.status.jobStatus}=SUCCEEDED",
        "service": "condition=Ready",
    }[work]
    kube.kubectl(
        "wait", f"--for={condition}", "{kind}/{metadata[name]}".format(**objects[-1]), "--timeout=280s", timeout=300
    )
    if work == "job":
        eventually(lambda: not kube.list("pods", "ray.io/node-type"), interval=0.1)
    return time.monotonic() - started


@contextmanager
def turn(server, tool):
    """The operator already runs when its turn begins, and takes nothing from ours."""
    with bench_in(server) as bench:
        with operator(server, bench.kube.namespace) if tool is theirs else nullcontext():
            time.sleep(2)
            yield bench
        server.api.request("DELETE", f"/api/v1/namespaces/{bench.kube.namespace}")
        server.api.request("DELETE", bench.kube.path("pods"), {"gracePeriodSeconds": 0})
    time.sleep(4)


def timeline(bench, started):
    """Seconds from the start to each step, as far as the Pods tell. Their times are cut to whole seconds."""

    def since(stamp):
        return datetime.fromisoformat(stamp).timestamp() + 0.5 - started

    steps = {}
    for pod in filter(is_ready, bench.kube.list("pods", "ray.io/node-type")):
        status, role = pod["status"], pod["metadata"]["labels"]["ray.io/node-type"]
        found = {
            "created": pod["metadata"]["creationTimestamp"],
            "past wait-gcs-ready": next(
                (it["state"]["terminated"]["finishedAt"] for it in status.get("initContainerStatuses", ())), None
            ),
            "started": status["containerStatuses"][0]["state"]["running"]["startedAt"],
            "Ready": next(it["lastTransitionTime"] for it in status["conditions"] if it["type"] == "Ready"),
        }
        for step, stamp in found.items():
            if stamp:
                steps[f"{role} {step}"] = max(steps.get(f"{role} {step}", 0), since(stamp))
    return steps


def rays_own_start(server):
    """By `ray start` alone, in three containers that already run. The workers begin as soon as GCS listens."""
    start = "ray start --object-store-memory=83886080 &>/dev/null"
    with turn(server, ours) as bench:
        container = {"name": "ray", "image": server.image, "command": ["sleep", "300"]}
        container["env"] = [{"name": "RAY_AUTH_TOKEN", "value": "benchmark"}]
        for name in ("head", "one", "two"):
            pod = {"metadata": {"name": name}, "spec": {"containers": [container]}}
            bench.kube.create({"apiVersion": "v1", "kind": "Pod", **pod})
        eventually(lambda: all(map(is_ready, bench.kube.list("pods"))))
        head = bench.kube.get("pods", "head")["status"]["podIP"]
        worker = f"until : </dev/tcp/{head}/6379; do sleep 0.1; done; {start} --num-cpus=1 --address={head}:6379"
        scripts = {"head": f"{start} --head --num-cpus=0", "one": worker, "two": worker}
        started = time.monotonic()
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda name: bench.kube.exec(name, "bash", "-c", scripts[name]), scripts))
        return time.monotonic() - started


def with_ray():
    chosen = os.environ.get("RAYOPS_WORKS", " ".join(WORKS)).split()
    seconds, steps = defaultdict(list), defaultdict(lambda: defaultdict(list))
    with full_cluster() as server, kuberay_crds(server):
        for run in range(RUNS):
            seconds["floor"].append(rays_own_start(server))
            for work in chosen:
                for tool in (ours, theirs):
                    with turn(server, tool) as bench:
                        started = time.time()
                        seconds[work, tool].append(tool(bench, work))
                        for step, at in {**timeline(bench, started), "done": seconds[work, tool][-1]}.items():
                            steps[work, tool][step].append(at)
                say(
                    f"Run {run + 1}, {work}: {seconds[work, ours][-1]:.1f} s, KubeRay {seconds[work, theirs][-1]:.1f} s"
                )
    for (work, tool), found in steps.items():
        line = ", ".join(f"{step} {at:.1f}" for at, step in sorted((median(at), step) for step, at in found.items()))
        print(f"Timeline of {tool.__name__}, {work}: {line}", file=sys.stderr)
    return [
        *(at_most(WORKS[w][0], seconds[w, ours], "KubeRay", seconds[w, theirs], WORKS[w][3]) for w in chosen),
        Row("Ray's own start of a head and two workers", f"{median(seconds['floor']):.1f} s", "the floor", "", None),
    ]


def creating():
    seconds = defaultdict(list)
    for run in range(RUNS):
        say(f"1,000 workers beside KubeRay: run {run + 1} of {RUNS}")
        for tool in ("ours", "theirs", "floor"):
            with control_plane() as server, kuberay_crds(server), bench_in(server) as bench:
                seconds[tool].append(floor(bench, 1000) if tool == "floor" else _create(bench, tool))
    return [
        at_most("1,000 workers created", seconds["ours"], "KubeRay", seconds["theirs"], 0.6),
        at_most("The same, against the raw floor", seconds["ours"], "floor", seconds["floor"], 1.3),
    ]


def _create(bench, tool):
    source = write(bench, [manifest(1000)])
    if tool == "ours":
        time.sleep(2)
        return time_playbook(
            bench, "playbooks/deploy_raycluster.yml", raycluster_src=source, raycluster_wait=False
        ).seconds
    with operator(bench.server, bench.kube.namespace):
        time.sleep(2)
        started = time.monotonic()
        bench.kube.kubectl("create", "--filename", str(source))
        # The operator writes a status once it has made every Pod.
        bench.kube.kubectl(
            "wait", "--for=jsonpath={.status.desiredWorkerReplicas}=1000", "raycluster/demo", "--timeout=100s"
        )
        seconds = time.monotonic() - started
        if len(bench.kube.list_metadata("pods")) != 1001:
            sys.exit("The operator wrote a status before it had made every Pod.")
        return seconds
