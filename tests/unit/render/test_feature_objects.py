"""The objects of the optional features."""

import json
from dataclasses import replace

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.generated import render_objects
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.tls import tls_secret_names
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_RAY, cluster
from tests.unit.manifest.features import AUTOSCALING, FT, GANG, INGRESS, POLICY, REDIS, ROCKSDB, SERVE, TLS
from tests.unit.render.pods import head, worker

NAMED_ACCOUNT = {**AUTOSCALING, f"{HEAD}.template.spec.serviceAccountName": "1own"}


def added(edits, **settings):
    """By kind and name, without the two objects that every cluster has."""
    objects = {
        f"{item['kind']}/{item['metadata']['name']}": item for item in render_objects(cluster(edits, **settings))
    }
    return {
        key: item for key, item in objects.items() if not key.startswith("Secret/") and not key.endswith("-head-svc")
    }


@pytest.mark.parametrize(
    ("edits", "settings", "names"),
    [
        (AUTOSCALING, {}, "ServiceAccount/demo Role/demo RoleBinding/demo"),
        (NAMED_ACCOUNT, {}, "Role/demo RoleBinding/demo"),
        (SERVE, {}, "Service/demo-serve-svc"),
        (INGRESS, {}, "Ingress/demo-head-ingress"),
        (INGRESS, {"openshift": True}, "Route/demo-head-route"),
        (INGRESS, {"openshift": True, "ingress_on_openshift": True}, "Ingress/demo-head-ingress"),
        (POLICY, {}, "NetworkPolicy/demo-head NetworkPolicy/demo-workers-small"),
        (REDIS, {}, ""),
        (ROCKSDB, {}, "PersistentVolumeClaim/demo-gcs-pvc"),
        ({**ROCKSDB, f"{FT}.storage.claimName": "own"}, {}, ""),
        ({}, {"batch_scheduler": "volcano"}, "PodGroup/ray-demo-pg"),
        ({"spec.suspend": True}, {"batch_scheduler": "volcano"}, ""),
        ({}, {"batch_scheduler": "scheduler-plugins"}, ""),
        (GANG, {"batch_scheduler": "scheduler-plugins"}, "PodGroup/demo"),
        ({}, {"pod_disruption_budget": {"min_available": None, "max_unavailable": None}}, ""),
    ],
)
def test_which_objects_a_feature_adds(edits, settings, names):
    assert " ".join(added(edits, **settings)) == names


def test_the_autoscaler_writes_only_to_its_own_cluster():
    def writes(edits):
        rules = added(edits)["Role/demo"]["rules"]
        return [(rule["resources"], rule.get("resourceNames")) for rule in rules if "patch" in rule["verbs"]]

    assert writes(AUTOSCALING) == [(["rayclusters"], ["demo"])]
    assert (["pods", "pods/resize"], None) in writes({**AUTOSCALING, "metadata.annotations": {"ray.io/ippr": "{}"}})


def test_rights_for_a_named_account_are_optional():
    objects = added(NAMED_ACCOUNT)
    assert [item["metadata"]["annotations"] for item in objects.values()] == [{"rayops.k8s/optional": "true"}] * 2
    assert objects["RoleBinding/demo"]["subjects"][0]["name"] == "1own"
    assert "annotations" not in added(AUTOSCALING)["Role/demo"]["metadata"]


def test_a_retained_claim_is_marked():
    (claim,) = added({**ROCKSDB, f"{FT}.storage.deletionPolicy": "Retain"}).values()
    assert claim["metadata"]["annotations"] == {"rayops.k8s/retain": "true"}


def test_the_serve_service_leaves_node_ports_to_the_head_service():
    ports = [{"name": "serve", "port": 80, "targetPort": 8000, "nodePort": 30080}]
    (service,) = added({**SERVE, f"{HEAD}.headService.spec.ports": ports}).values()
    assert service["spec"]["ports"] == [{"name": "serve", "port": 80, "targetPort": 8000, "protocol": "TCP"}]


def test_the_ingress_follows_the_dashboard_and_takes_its_class_from_an_annotation():
    annotations = {"kubernetes.io/ingress.class": "nginx", "a": "b", "rayops.k8s/retain": "true"}
    edits = {**INGRESS, "metadata.annotations": annotations, f"{HEAD}.rayStartParams.dashboard-port": 9000}
    (ingress,) = added(edits).values()
    assert (ingress["spec"]["ingressClassName"], ingress["metadata"]["annotations"]) == ("nginx", {"a": "b"})
    backend = ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]
    assert backend == {"service": {"name": "demo-head-svc", "port": {"number": 9000}}}


def test_long_route_names_fit_a_host_and_stay_different():
    routes = [added({**INGRESS, "metadata.name": "a" * 52 + last}, openshift=True).popitem()[1] for last in "bc"]
    hosts = {f"{route['metadata']['name']}-ml" for route in routes}
    assert [len(host) for host in hosts] == [63, 63]


@pytest.mark.parametrize(
    ("policy", "ports"),
    [
        ({}, [53, 53]),
        ({"mode": "DenyAllIngress"}, []),
        ({"worker": {"egressRules": [{"ports": [{"port": 53}]}]}}, [53]),
        ({"worker": {"egressRules": [{"ports": [{"port": 1}]}]}}, [53, 53, 1]),
        ({"worker": {"egressRules": [{"ports": [{"port": 1}]}]}, "workerGroups": [{"groupName": "small"}]}, [53, 53]),
    ],
)
def test_workers_keep_dns(policy, ports):
    body = added({"spec.networkPolicy": policy})["NetworkPolicy/demo-workers-small"]["spec"]
    assert [port["port"] for rule in body.get("egress", ()) for port in rule.get("ports", ())] == ports
    assert body["podSelector"]["matchLabels"].items() <= worker()["metadata"]["labels"].items()
    assert not body["podSelector"]["matchLabels"].items() <= head()["metadata"]["labels"].items()


def test_certificates_list_the_addresses_of_their_node_type():
    spec = replace(cluster(TLS), uid="0123456789")
    objects = render_objects(spec, {"head": ["10.0.0.1"], "worker": ["10.0.0.3", "", "10.0.0.2"]})
    certificates = [item["spec"] for item in objects if item["kind"] == "Certificate"]
    assert [item.get("ipAddresses") for item in certificates] == [
        None,
        ["10.0.0.1", "127.0.0.1"],
        ["10.0.0.2", "10.0.0.3", "127.0.0.1"],
    ]
    assert [item["secretName"] for item in certificates] == tls_secret_names(spec)
    assert tls_secret_names(spec)[0] == "demo-ca-secret-01234567"
    assert {item["secretTemplate"]["labels"]["ray.io/cluster"] for item in certificates} == {"demo"}


@pytest.mark.parametrize(
    ("budget", "available"),
    [
        ({"max_unavailable": 1}, 9),
        ({"max_unavailable": "25%"}, 7),
        ({"max_unavailable": "99"}, 0),
        ({"min_available": "25%"}, 3),
        ({"min_available": 0}, 0),
    ],
)
def test_a_budget_becomes_a_number_of_pods(budget, available):
    objects = added({f"{WORKER}.replicas": 5, f"{WORKER}.numOfHosts": 2}, pod_disruption_budget=budget)
    assert objects["PodDisruptionBudget/demo-workers"]["spec"]["minAvailable"] == available


@pytest.mark.parametrize(
    ("edits", "size"),
    [
        (
            {f"{HEAD_RAY}.resources.requests.cpu": 1, f"{WORKER_RAY}.resources.limits": {"cpu": 2, "memory": "1Gi"}},
            {"minMember": 3, "minResources": {"cpu": "5", "memory": "2Gi"}},
        ),
        (
            {**AUTOSCALING, f"{WORKER}.minReplicas": 1},
            {"minMember": 2, "minResources": {"cpu": "3500m", "memory": "512Mi"}},
        ),
    ],
)
def test_a_gang_counts_sidecars_but_not_what_the_autoscaler_adds(edits, size):
    assert added(edits, batch_scheduler="volcano")["PodGroup/ray-demo-pg"]["spec"] == size


@pytest.mark.parametrize(
    ("scheduler", "written", "label"),
    [
        ("volcano", "volcano.sh/queue-name", "volcano.sh/queue-name"),
        ("yunikorn", "yunikorn.apache.org/queue", "queue"),
        ("kai-scheduler", "kai.scheduler/queue", "kai.scheduler/queue"),
        ("scheduler-plugins", "ray.io/gang-scheduling-enabled", "scheduling.x-k8s.io/pod-group"),
    ],
)
def test_pods_are_handed_to_the_scheduler(scheduler, written, label):
    pod = worker({"metadata.labels": {written: "demo"}}, batch_scheduler=scheduler)
    assert pod["spec"]["schedulerName"].startswith(scheduler)
    assert pod["metadata"]["labels"][label] == "demo"


@pytest.mark.parametrize(
    ("edits", "members"),
    [
        ({f"{WORKER}.replicas": 4}, {"headgroup": 1, "small": 4}),
        ({f"{WORKER}.replicas": 0}, {"headgroup": 1}),
        ({f"{WORKER}.replicas": 4, f"{WORKER}.suspend": True}, {"headgroup": 1}),
        ({f"{WORKER}.replicas": 4, "spec.enableInTreeAutoscaling": True}, {"headgroup": 1}),
    ],
)
def test_no_yunikorn_task_group_is_empty(edits, members):
    pod = worker({**GANG, f"{WORKER}.minReplicas": 0, **edits}, batch_scheduler="yunikorn")
    annotations = pod["metadata"]["annotations"]
    groups = json.loads(annotations["yunikorn.apache.org/task-groups"])
    assert {group["name"]: group["minMember"] for group in groups} == members
    assert ("yunikorn.apache.org/task-group-name" in annotations) == ("small" in members)


def test_yunikorn_task_groups():
    pod = worker({**GANG, f"{WORKER}.minReplicas": 2, f"{WORKER}.numOfHosts": 2}, batch_scheduler="yunikorn")
    groups = json.loads(pod["metadata"]["annotations"]["yunikorn.apache.org/task-groups"])
    assert [(group["name"], group["minMember"]) for group in groups] == [("headgroup", 1), ("small", 4)]
