"""What clusters use. tests/support/ray_contract.py holds the figures against real Ray."""

import json
import re

from tests.support.clusters import names, pods, with_container
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace
from tests.support.objects import ray_job


def usage_of(run, **options):
    return {
        found["metadata"]["name"]: found["usage"]
        for found in run("ray_cluster_info", usage=True, **options)["clusters"]
    }


def test_a_cluster_is_busy_while_a_job_or_a_task_runs(run, kube, ray, audit):
    manifest = ray_cluster(groups={"workers": 2}, authOptions={"mode": "token"})
    run("ray_cluster", definition=manifest)
    run("ray_job", definition=ray_job(), cluster="demo", wait=False)
    worker, mark = names(pods(kube, "workers"))[0], audit.mark()
    ray.put_work(worker)

    assert usage_of(run)["demo"] == {
        "cpus": {"used": 1, "total": 2},
        "gpus": {"used": 0, "total": 0},
        "running_jobs": 1,
        "idle_seconds": None,
        "busy_with": [f"job {ray.job().id}"],
        "outdated_pods": 0,
        "draining_pods": 0,
        "error": None,
    }
    ray.job().finish()
    assert usage_of(run)["demo"]["idle_seconds"] is None
    ray.end_work(worker)
    assert usage_of(run)["demo"]["idle_seconds"] >= 0
    assert audit.writes(since=mark) == []
    assert "usage" not in run("ray_cluster_info")["clusters"][0]

    for pod in names(pods(kube, "workers")):
        ray.put_work(pod)
    run.failing("ray_cluster", definition=with_container(manifest, image="next"), drain_timeout=1)
    usage = usage_of(run)["demo"]
    assert (usage["outdated_pods"], usage["draining_pods"]) == (2, 1)


def test_a_head_that_does_not_answer_costs_only_its_own_row(run, kube, ray, proxy, through):
    for name in ("mute", "well"):
        run("ray_cluster", definition=ray_cluster(name))
    proxy.stall_seconds = 60
    proxy.choose = lambda call: ("stall" if "/proxy/" in call.path else "503") if "/pods/mute-" in call.path else None

    usage = usage_of(run, **through)

    assert usage["well"]["cpus"] == {"used": 0, "total": 1}
    assert usage["mute"]["cpus"] is None
    assert "the proxy to the dashboard failed" in usage["mute"]["error"]


def test_the_status_playbook_prints_one_aligned_table_across_namespaces(run, playbook, server, kube, ray):
    run("ray_cluster", definition=ray_cluster("a-long-name", groups={"workers": 2}))
    ray.put_work(names(pods(kube, "workers", "a-long-name"))[0])
    with fresh_namespace(server) as other:
        run("ray_cluster", definition=ray_cluster(suspend=True), namespace=other, kubeconfig=server.kubeconfig)

        output = playbook(
            "raycluster_status",
            raycluster_namespaces=f"{kube.namespace},{other}",
            raycluster_kubeconfig=server.kubeconfig,
        ).output

    assert json.loads(re.search(r'(?s)"msg": (\[\s+"NAMESPACE.*?\n +\])', output)[1]) == [
        "NAMESPACE      NAME         STATE      WORKERS  OUTDATED  DRAINING  CPUS  GPUS  JOBS  IDLE",
        f"{kube.namespace}  a-long-name  ready      2/2      0         0         1/2   0/0   0     -     task work",
        f"{other}  demo         suspended  0/1      0         0         ?     ?     ?     ?     no head runs",
    ]
