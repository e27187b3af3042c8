import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.usage import parse_usage

FREE = "0.0/4.0 CPU\n0B/1.00GiB memory"


def nodes(*texts):
    return {"data": {"nodeLogicalResources": dict(enumerate(texts))}}


def test_resources_are_summed_over_nodes_and_others_are_ignored():
    grouped = "0.5/2.0 CPU (0.5 used of 1.0 reserved in placement groups)\n1.0/2.0 GPU\n3.0/3.0 GPU_memory"
    usage = parse_usage(nodes(FREE, grouped), [], 0, 0)
    assert (usage["cpus"], usage["gpus"]) == ({"used": 0.5, "total": 6}, {"used": 1, "total": 2})


@pytest.mark.parametrize(
    ("texts", "jobs", "idle"),
    [
        ([FREE], [], 900),
        ([FREE], [("SUCCEEDED", 400_000), ("FAILED", 700_000)], 300),
        ([FREE], [("SUCCEEDED", 50_000)], 900),
        ([FREE], [("SUCCEEDED", 1_002_000)], 0),
        ([FREE], [("SUCCEEDED", 400_000), ("PENDING", None)], None),
        ([FREE, "1.0/1.0 GPU"], [], None),
        ([], [], None),
    ],
)
def test_idle_time_counts_from_the_last_jobs_end_or_the_heads_start(texts, jobs, idle):
    reports = [{"status": status, "end_time": end} for status, end in jobs]
    assert parse_usage(nodes(*texts), reports, head_started=100, now=1000)["idle_seconds"] == idle
