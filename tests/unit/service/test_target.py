import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.roster import Roster
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.target import choose_cluster, target_of

from .builders import APPLICATION, HEAD, NEW_IMAGE, WORKER, cluster, workload

EXTRA_GROUP = {"groupName": "extra", "template": {"spec": {"containers": [{"name": "ray", "image": "ray:test"}]}}}
OLD, NEW = {"a": cluster("a")}, {"b": cluster("b", NEW_IMAGE)}


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({f"{WORKER}.replicas": 5, f"{WORKER}.maxReplicas": 9}, None),
        ({f"{WORKER}.template.metadata.labels.team": "ml"}, None),
        ({"rayClusterConfig.workerGroupSpecs.1": EXTRA_GROUP}, None),
        ({f"{HEAD}.serviceType": "NodePort"}, None),
        ({f"{APPLICATION}.import_path": "other:app"}, None),
        ({"serveConfigV2.http_options.port": 8000, "serveConfigV2.proxy_location": "EveryNode"}, None),
        ({"serveConfigV2.http_options.request_timeout_s": 5}, "spec.serveConfigV2.http_options"),
        ({"rayClusterConfig.workerGroupSpecs": []}, "spec.rayClusterConfig.workerGroupSpecs[workers]"),
        ({f"{HEAD}.rayStartParams.num-cpus": "1"}, f"spec.{HEAD}.rayStartParams.num-cpus"),
    ],
)
def test_what_needs_a_new_cluster(edits, cause):
    roster, misfits = choose_cluster(workload(edits), Roster("a"), OLD)
    assert (roster.active, bool(roster.pending), misfits) == ("a", bool(cause), [cause] if cause else [])


@pytest.mark.parametrize(
    ("edits", "before", "clusters", "after"),
    [
        (NEW_IMAGE, Roster("a", "b"), OLD | NEW, Roster("a", "b")),
        ({}, Roster("a", "b"), OLD | NEW, Roster("a", retired={"b": 0})),
        ({}, Roster("b", retired={"a": 99}), OLD | NEW, Roster("b", "a")),
        ({}, Roster("a", retired={"gone": 99}), OLD, Roster("a")),
        ({**NEW_IMAGE, "upgradeStrategy.type": "None"}, Roster("a"), OLD, Roster("a")),
        ({"suspend": True}, Roster("a", "b"), OLD | NEW, Roster(retired={"a": 0, "b": 0})),
        ({}, Roster(pending="c", started_with={"c": {}}), {}, Roster(pending="c", started_with={"c": {}})),
    ],
)
def test_clusters_are_reused(edits, before, clusters, after):
    assert choose_cluster(workload(edits), before, clusters).roster == after


@pytest.mark.parametrize("clusters", [{}, {"a": OLD["a"].with_state(deleting=True)}])
def test_an_active_cluster_that_is_lost_is_replaced(clusters):
    roster = choose_cluster(workload(), Roster("a"), clusters).roster
    assert (roster.active, roster.pending.rpartition("-")[0]) == ("", "greeter")


def test_the_old_cluster_is_due_after_its_delay():
    roster = Roster("a", "b").promoting("b", now=100, delay=60)
    assert roster == roster.promoting("b", now=130, delay=60) == Roster("b", retired={"a": 160})
    assert (roster.due(159), roster.due(160), roster.due_by(120).due(120)) == ([], ["a"], ["a"])


def test_with_upgrades_off_serve_keeps_the_options_it_started_with():
    service = workload({"serveConfigV2.tracing_config.enabled": True, "upgradeStrategy.type": "None"})
    assert set(target_of(Roster("a").into(service), OLD).config) == {"applications"}


@pytest.mark.parametrize(("autoscaling", "replicas"), [(True, 7), (False, 1)])
def test_a_new_cluster_starts_at_the_autoscaled_size(autoscaling, replicas):
    service = workload({**NEW_IMAGE, "rayClusterConfig.enableInTreeAutoscaling": autoscaling})
    target = target_of(Roster("a", "b").into(service), {"a": cluster("a", {f"{WORKER}.replicas": 7})})
    assert target.spec().groups[0].replicas == replicas


def test_two_clusters_never_share_their_gcs_state():
    redis = {"rayClusterConfig.gcsFaultToleranceOptions": {"redisAddress": "r:6379", "externalStorageNamespace": "x"}}
    with pytest.raises(RayOpsError, match="externalStorageNamespace would make share"):
        choose_cluster(workload(redis | NEW_IMAGE), Roster("a"), {"a": cluster("a", redis)})
