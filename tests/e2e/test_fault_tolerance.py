"""GCS fault tolerance on a real Redis. The same cluster shows that authentication can be turned off."""

import pytest

from tests.support.clusters import names, pods, uids, with_container
from tests.support.manifests import ray_cluster
from tests.support.ray import exec_in_head, restarts, run_driver
from tests.support.redis import PASSWORD, start_redis

COUNT = """
    @ray.remote(num_cpus=1)
    class Counter:
        calls = 0

        def count(self):
            self.calls += 1
            return self.calls

    counter = Counter.options(name="counter", namespace="test", lifetime="detached", get_if_exists=True).remote()
    result = ray.get(counter.count.remote(), timeout=90)
"""


@pytest.mark.extended
def test_workers_and_a_detached_actor_outlive_the_head_and_teardown_cleans_redis(run, server, kube):
    redis = start_redis(server, kube)
    options = {"redisAddress": "redis:6379", "redisPassword": {"value": PASSWORD}}
    manifest = ray_cluster(
        image=server.image,
        rayVersion=server.ray_version,
        gcsFaultToleranceOptions=options,
        authOptions={"mode": "disabled"},
    )
    redis("set", "someone-elses", "1")
    run("ray_cluster", definition=manifest)
    assert "ray_version" in exec_in_head(kube, "wget", "-qO-", "localhost:8265/api/version")
    assert names(kube.list("secrets")) == ["demo-raycluster-withheld"]
    workers = uids(pods(kube, "workers"))
    assert run_driver(kube, COUNT) == 1

    kube.delete("pods", names(pods(kube, "headgroup"))[0], grace=0)
    run("ray_cluster", definition=manifest)
    assert run_driver(kube, COUNT) == 2

    edited = with_container(manifest, "headgroup", env=[{"name": "EDITION", "value": "2"}])
    assert "the workers stay" in run.failing("ray_cluster", definition=edited)["msg"]
    run("ray_cluster", definition=edited, allow_head_restart=True)
    assert run_driver(kube, COUNT) == 3
    assert (uids(pods(kube, "workers")), restarts(pods(kube, "workers")[0])) == (workers, 0)

    assert len(redis("keys", "*")) > 1
    (warning,) = run("ray_cluster", name="demo", state="absent")["warnings"]
    assert "ended with the head: actor Counter" in warning
    assert redis("keys", "*") == ["someone-elses"]
    assert (names(kube.list("pods")), kube.list("jobs")) == (["redis"], [])
