import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.target import choose_cluster, target_of
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayservice import ServiceState

from .builders import APPLICATION, HEAD, NEW_IMAGE, WORKER, cluster, service_record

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
    state, fields = choose_cluster(service_record(edits), ServiceState(active="a"), OLD)
    assert (state.active, bool(state.pending), fields) == ("a", bool(cause), [cause] if cause else [])


@pytest.mark.parametrize(
    ("edits", "before", "clusters", "after"),
    [
        (NEW_IMAGE, ServiceState(active="a", pending="b"), OLD | NEW, ServiceState(active="a", pending="b")),
        ({}, ServiceState(active="a", pending="b"), OLD | NEW, ServiceState(active="a", retired={"b": 0})),
        ({}, ServiceState(active="b", retired={"a": 99}), OLD | NEW, ServiceState(active="b", pending="a")),
        ({}, ServiceState(active="a", retired={"gone": 99}), OLD, ServiceState(active="a")),
        ({**NEW_IMAGE, "upgradeStrategy.type": "None"}, ServiceState(active="a"), OLD, ServiceState(active="a")),
        ({"suspend": True}, ServiceState(active="a", pending="b"), OLD | NEW, ServiceState(retired={"a": 0, "b": 0})),
        ({}, ServiceState(pending="c", started_with={"c": {}}), {}, ServiceState(pending="c", started_with={"c": {}})),
    ],
)
def test_clusters_are_reused(edits, before, clusters, after):
    assert choose_cluster(service_record(edits), before, clusters).state == after


@pytest.mark.parametrize("clusters", [{}, {"a": OLD["a"].with_state(deleting=True)}])
def test_an_active_cluster_that_is_lost_is_replaced(clusters):
    state = choose_cluster(service_record(), ServiceState(active="a"), clusters).state
    assert (state.active, state.pending.rpartition("-")[0]) == ("", "greeter")


def test_the_old_cluster_is_due_after_its_delay():
    state = ServiceState(active="a", pending="b").promoting("b", now=100, delay=60)
    assert state == state.promoting("b", now=130, delay=60) == ServiceState(active="b", retired={"a": 160})
    assert (state.due(159), state.due(160), state.due_by(120).due(120)) == ([], ["a"], ["a"])


def test_with_upgrades_off_serve_keeps_the_options_it_started_with():
    service = service_record({"serveConfigV2.tracing_config.enabled": True, "upgradeStrategy.type": "None"})
    assert set(target_of(service.with_clusters(ServiceState(active="a")), OLD).config) == {"applications"}


@pytest.mark.parametrize(("autoscaling", "replicas"), [(True, 7), (False, 1)])
def test_a_new_cluster_starts_at_the_autoscaled_size(autoscaling, replicas):
    service = service_record({**NEW_IMAGE, "rayClusterConfig.enableInTreeAutoscaling": autoscaling})
    target = target_of(
        service.with_clusters(ServiceState(active="a", pending="b")), {"a": cluster("a", {f"{WORKER}.replicas": 7})}
    )
    assert target.spec().groups[0].replicas == replicas


def test_two_clusters_never_share_their_gcs_state():
    redis = {"rayClusterConfig.gcsFaultToleranceOptions": {"redisAddress": "r:6379", "externalStorageNamespace": "x"}}
    with pytest.raises(RayOpsError, match="externalStorageNamespace would make share"):
        choose_cluster(service_record(redis | NEW_IMAGE), ServiceState(active="a"), {"a": cluster("a", redis)})
