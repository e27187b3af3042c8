import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.observe.snapshot import Snapshot
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.serving import reason_to_send
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.status import ClusterView, service_status
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import Pod, PodIndex
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve import parse_serve
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_state import config_id, head_takes_traffic, obstacle
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayservice import ServiceState
from tests.support.clusters import condition

from .builders import cluster, service_record

CONFIG = {"applications": [{"import_path": "a:b"}]}
ID = config_id(CONFIG)


def serve(status="RUNNING", proxy="HEALTHY", replica_on=None, **details):
    replica = {"state": "RUNNING", **(replica_on or {"node_instance_id": "busy"})}
    application = {
        "status": status,
        "deployed_app_config": {"import_path": "a:b"},
        "deployments": {"D": {"status": "HEALTHY", "replicas": [replica]}},
    }
    proxies = {"node": {"status": proxy, "node_instance_id": "head"}}
    return parse_serve({"applications": {"default": application}, "proxies": proxies, **details}, str)


def pods(*ready):
    names = ("head", "busy", "spare")
    return PodIndex.of(
        Pod(name, name, is_head=name == "head", phase="Running", is_ready=name in ready, ip=f"ip-{name}", serves=True)
        for name in names
    )


@pytest.mark.parametrize(
    ("state", "last_sent", "may_retry", "reason"),
    [
        (serve(applied_config_id=ID), None, True, ""),
        (serve("DEPLOYING", applied_config_id=ID), None, True, ""),
        (serve(applied_config_id=None), ID, True, "changed"),
        (serve("DELETING", applied_config_id=ID), ID, True, "changed"),
        (serve(applications={}, applied_config_id=ID), ID, True, "missing"),
        (serve("DEPLOY_FAILED", applied_config_id=ID), ID, True, "deploy failed"),
        (serve("DEPLOY_FAILED", applied_config_id=ID), ID, False, ""),
        # A Ray that has no config_id.
        (serve(), ID, True, ""),
        (serve(), "earlier", True, "changed"),
    ],
)
def test_when_the_config_is_sent(state, last_sent, may_retry, reason):
    assert reason_to_send(state, CONFIG, last_sent, may_retry=may_retry) == reason


@pytest.mark.parametrize(
    ("state", "ready", "config", "excluded", "said"),
    [
        (serve(), ["head", "busy"], {}, False, ""),
        (serve("DEPLOYING"), ["head", "busy"], {}, False, "application default is DEPLOYING"),
        (serve(proxy="STARTING"), ["head", "busy"], {}, False, "the head's proxy is not healthy"),
        (serve(proxy="STARTING"), ["head", "busy"], {}, True, ""),
        (serve(), ["head"], {}, False, "Pod busy has a replica and is not Ready"),
        (serve(replica_on={"node_ip": "ip-spare"}), ["head"], {}, False, "Pod spare has a replica and is not Ready"),
        (serve(), ["head"], {"proxy_location": "HeadOnly"}, False, ""),
        (serve(replica_on={"node_ip": "ip-head"}), ["head"], {}, True, "the head is excluded and no worker is Ready"),
    ],
)
def test_what_holds_up_the_switch(state, ready, config, excluded, said):
    assert obstacle(state, pods(*ready), config, head_excluded=excluded) == said


@pytest.mark.parametrize(
    ("proxy", "ready", "excluded", "does_now", "takes"),
    [
        ("HEALTHY", [], False, False, True),
        ("STARTING", [], False, True, False),
        ("HEALTHY", [], True, False, False),
        ("HEALTHY", [], True, True, True),
        ("HEALTHY", ["busy"], True, True, False),
    ],
)
def test_the_heads_label(proxy, ready, excluded, does_now, takes):
    assert head_takes_traffic(serve(proxy=proxy), pods("head", *ready), excluded=excluded, does_now=does_now) is takes


@pytest.mark.parametrize(
    ("status", "ready", "reason"),
    [
        ("RUNNING", ["head", "busy"], "NonZeroServeEndpoints"),
        ("UNHEALTHY", ["head", "busy"], "ApplicationsNotRunning"),
        ("RUNNING", [], "ZeroServeEndpoints"),
    ],
)
def test_ready_needs_endpoints_and_running_applications(status, ready, reason):
    service = service_record().with_clusters(ServiceState(active="a"))
    view = ClusterView(Snapshot(cluster("a"), pods(*ready)), serve(status))
    first = service_status(service, {"a": view}, 0, acted=True)
    assert (condition(first, "Ready")["reason"], first["numServeEndpoints"]) == (reason, len(ready))
    # Neither the time nor Serve's silence changes it.
    assert service_status(service.with_status(**first), {"a": view._replace(serve=None)}, 99, acted=False) == first
