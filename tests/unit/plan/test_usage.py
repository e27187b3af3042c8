import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import Activity
from ansible_collections.rayops.k8s.plugins.module_utils._ray.usage import parse_usage

FREE = "0.0/4.0 CPU\n0B/1.00GiB memory"


def nodes(*texts):
    return {"nodeLogicalResources": dict(enumerate(texts))}


def test_resources_are_summed_over_nodes_and_others_are_ignored():
    grouped = "0.5/2.0 CPU (0.5 used of 1.0 reserved in placement groups)\n1.0/2.0 GPU\n3.0/3.0 GPU_memory"
    usage = parse_usage(nodes(FREE, grouped), Activity(), 0, 0)
    assert (usage["cpus"], usage["gpus"]) == ({"used": 0.5, "total": 6}, {"used": 1, "total": 2})


@pytest.mark.parametrize(
    ("ends", "busy_with", "idle"),
    [([], (), 900), ([400_000, 700_000], (), 300), ([50_000], (), 900), ([1_002_000], (), 0), ([], ("actor A",), None)],
)
def test_idle_time_counts_from_the_last_jobs_end_or_the_heads_start(ends, busy_with, idle):
    activity = Activity(busy_with, tuple({"status": "SUCCEEDED", "end_time": end} for end in ends))
    usage = parse_usage(nodes(FREE), activity, head_started=100, now=1000)
    assert (usage["idle_seconds"], usage["busy_with"]) == (idle, list(busy_with))
