import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ray.listing import Listing, parse_listing
from ansible_collections.rayops.k8s.plugins.module_utils._ray.state import parse_nodes
from ansible_collections.rayops.k8s.plugins.module_utils._ray.work import parse_work

NONE = Listing([])
REPLICA = "SERVE_REPLICA::app#Model#1"


def actor(namespace, name, node="a", class_name="Thing"):
    return {"actor_id": "01", "node_id": node, "class_name": class_name, "name": name, "ray_namespace": namespace}


def test_a_pods_live_node_wins_over_its_dead_ones():
    raylets = [
        {"nodeId": "live", "instanceId": "w", "state": "ALIVE", "startTimeMs": "2000"},
        {"nodeId": "dead", "instanceId": "w", "state": "DEAD", "startTimeMs": "1000"},
        {"nodeId": "forgotten", "instanceId": "", "state": "DEAD", "startTimeMs": "0"},
        {"nodeId": "outsider", "state": "ALIVE", "nodeManagerHostname": "laptop"},
    ]
    nodes = parse_nodes({"summary": [{"raylet": raylet} for raylet in raylets]})
    assert (nodes.by_pod["w"], nodes.nameless) == ("live", 1)


def test_serves_own_actors_and_placement_groups_do_not_hold_a_node():
    work = parse_work(
        Listing([{"node_id": "a", "name": "f", "type": "NORMAL_TASK"}]),
        Listing([actor("serve", REPLICA), actor("serve", "SERVE_PROXY_ACTOR-a"), actor("serve", "mine", "b", "Cache")]),
        Listing(
            [{"name": REPLICA, "bundles": [{"node_id": "a"}]}, {"name": "train", "bundles": [{"node_id": "b"}] * 2}]
        ),
    )
    assert work.on("a").describe() == ["task f", "Serve replica app:Model"]
    assert work.on("b").holders == ("actor Cache (mine)", "placement group train")
    assert not work.may_hide_holders


@pytest.mark.parametrize(
    ("namespace", "name", "is_work"),
    [
        ("_dataset_stats_actor", "datasets_stats_actor", False),
        ("ActorLocationTracker", "ActorLocationTracker", False),
        ("DataUsageCollectionActor", "DataUsageCollectionActor", False),
        ("llm_batch_telemetry", "llm_batch_telemetry", False),
        ("_train_state_actor", "train_v2_state_actor", False),
        ("_cache", "cache", True),
        ("_dataset_stats_actor", "mine", True),
        ("mine", "ActorLocationTracker", True),
        ("serve", "SERVE_DEPLOYMENT_ACTOR::app#Model#shared", True),
        ("SUPERVISOR_ACTOR_RAY_NAMESPACE", "_ray_internal_job_actor_train", True),
    ],
)
def test_rays_own_actors_are_known_one_by_one(namespace, name, is_work):
    load = parse_work(NONE, Listing([actor(namespace, name)]), NONE).on("a")
    assert (bool(load.holders), bool(load.leftovers)) == (is_work, not is_work)


@pytest.mark.parametrize("cut", [{"total": 5}, {"num_filtered": 5}, {"partial_failure_warning": "a node is silent"}])
def test_each_way_of_cutting_a_list_is_noticed(cut):
    result = {"result": [], "total": 0, "num_after_truncation": 0, "num_filtered": 0}
    assert not parse_listing({"data": {"result": result}}).is_cut
    assert parse_work(NONE, parse_listing({"data": {"result": {**result, **cut}}}), NONE).may_hide_holders


def test_a_nodes_resources_tell_of_the_placement_groups_that_were_not_listed():
    usage = {"a": "0.0/2.0 CPU (0.0 used of 1.0 reserved in placement groups)", "b": "1.0/2.0 CPU"}
    work = parse_work(NONE, NONE, Listing([], is_cut=True), usage)
    assert (work.on("a").holders, work.on("b").holders, work.may_hide_holders) == (("a placement group",), (), False)
    assert parse_work(NONE, NONE, Listing([], is_cut=True), {}).may_hide_holders
