import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.observe.snapshot import Snapshot
from ansible_collections.rayops.k8s.plugins.module_utils._kube.quota import quota_problems
from ansible_collections.rayops.k8s.plugins.module_utils._kube.usage import pod_usage, usage_source
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import PodIndex
from tests.support.manifests import ray_cluster
from tests.unit.plan.world import NOW, pod, record_of


def cpu(amount, **more):
    return {"resources": {"requests": {"cpu": amount}}, **more}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"containers": [cpu(1), cpu("2000m")]}, 3),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2),
        ({"containers": [cpu(1)], "initContainers": [cpu(4), cpu(2)]}, 4),
        ({"containers": [cpu(1)], "initContainers": [cpu(2, restartPolicy="Always")]}, 3),
        ({"containers": [cpu(1)], "initContainers": [cpu(2, restartPolicy="Always"), cpu(3)]}, 5),
        ({"containers": [cpu(1)], "overhead": {"cpu": 1}}, 2),
    ],
)
def test_a_pods_usage(spec, expected):
    usage = pod_usage(usage_source(spec))
    assert usage["requests.cpu"] == usage["cpu"] == expected


@pytest.mark.parametrize(
    ("scope", "new", "gone", "fits"),
    [
        ({}, 1, 0, True),
        ({}, 2, 0, False),
        ({}, 3, 2, True),
        ({"scopes": ["BestEffort"]}, 9, 0, True),
        ({"scopes": ["NotTerminating"]}, 9, 0, False),
        (
            {
                "scopeSelector": {
                    "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["x"]}]
                }
            },
            9,
            0,
            True,
        ),
    ],
)
def test_a_quota_credits_what_goes_and_heeds_its_scope(scope, new, gone, fits):
    quota = {"metadata": {"name": "q"}, "spec": scope, "status": {"hard": {"cpu": "4"}, "used": {"cpu": "3"}}}
    stage = {usage_source({"containers": [cpu(1)]}): new, usage_source({"containers": [cpu("1000m")]}): -gone}
    assert (quota_problems([quota], [stage]) == []) == fits


def test_a_pod_long_past_its_grace_period_is_not_expected_to_free_quota():
    record = record_of(ray_cluster())
    leaving, stuck = (pod(record, "terminating", deletion_due=NOW - late) for late in (5, 3600))
    assert Snapshot(record, PodIndex.of([leaving, stuck, pod(record)]), now=NOW).departing() == [leaving]
