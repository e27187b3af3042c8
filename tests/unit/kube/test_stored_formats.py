"""What formats 1 and 2 store. These literals never change: a later release must still open them whole."""

import json
from types import SimpleNamespace

from ansible_collections.rayops.k8s.plugins.module_utils._common.objects import Ref
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayjob import rules
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import read_pod
from ansible_collections.rayops.k8s.plugins.module_utils._store import config_map as record_config_map
from ansible_collections.rayops.k8s.plugins.module_utils._store import custom_resource as record_raycluster
from ansible_collections.rayops.k8s.plugins.module_utils._store.raycluster import ClusterRecord, ClusterState
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayjob import JobRecord
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayservice import ServiceRecord
from ansible_collections.rayops.k8s.plugins.module_utils._store.withheld import completed, withholding

GROUP = {"template": {"spec": {"containers": [{"name": "ray", "image": "ray:1"}]}}}
WORKERS = {**GROUP, "groupName": "cpu", "replicas": 3, "minReplicas": 0, "maxReplicas": 9, "numOfHosts": 1}
SPEC = {"headGroupSpec": GROUP, "workerGroupSpecs": [WORKERS]}
DOCUMENT = {
    "apiVersion": "ray.io/v1",
    "kind": "RayCluster",
    "metadata": {"name": "demo", "namespace": "ml"},
    "spec": SPEC,
}
STORED_STATE = {
    "settings": {"cluster_domain": "example.com"},
    "head": "demo-head-x7k2p",
    "head_created": True,
    "head_restart": "uid-1",
    "removals": ["uid-2"],
    "objects": [["v1", "Service", "demo-head-svc"]],
    "others": ["ConfigMap scripts"],
    "keeper": {"enabled": True},
    "proven": {"cpu": WORKERS},
    "pending_bounds": {"cpu": 2},
    "deleting": True,
    "of a later release": [1],
}
STATE = ClusterState(
    settings={"cluster_domain": "example.com"},
    head="demo-head-x7k2p",
    head_created=True,
    head_restart="uid-1",
    removals=("uid-2",),
    objects=(Ref("v1", "Service", "demo-head-svc"),),
    others=("ConfigMap scripts",),
    keeper={"enabled": True},
    proven={"cpu": WORKERS},
    pending_bounds={"cpu": 2},
    deleting=True,
    unknown={"of a later release": [1]},
)
METADATA = {"namespace": "ml", "uid": "uid-0", "labels": {"rayops.k8s/record": "raycluster"}}


def test_a_config_map_record_opens_whole_and_is_written_back_the_same():
    values = {"format": 1, "manifest": DOCUMENT, "generation": 4, "status": {"state": "ready"}, "state": STORED_STATE}
    data = {key: json.dumps(value) for key, value in values.items()}
    record = record_config_map.decode(
        ClusterRecord, {"metadata": {**METADATA, "name": "demo-raycluster"}, "data": data}
    )
    assert (record.document, record.generation, record.status, record.state) == (DOCUMENT, 4, {"state": "ready"}, STATE)
    assert record.spec.groups[0].desired_replicas == 2
    assert {key: json.loads(text) for key, text in record_config_map.encode(record)["data"].items()} == values


def test_a_raycluster_record_opens_whole():
    annotations = {"rayops.k8s/format": "1", "rayops.k8s/state": json.dumps(STORED_STATE)}
    metadata = {**METADATA, "name": "demo", "generation": 4, "annotations": annotations}
    record = record_raycluster.decode({"metadata": metadata, "spec": SPEC})
    assert (record.document, record.generation, record.state) == (DOCUMENT, 4, STATE)


def test_a_pods_labels_and_annotations_are_read():
    annotations = {
        "rayops.k8s/drain": '{"node": "ab12", "reason": "named", "accepted": true}',
        "rayops.k8s/hosts": "4",
        "rayops.k8s/metadata": "0123456789ab;team;note",
        "rayops.k8s/ray-version": "2.61.0",
    }
    metadata = {"name": "w", "uid": "uid-2", "labels": {"rayops.k8s/revision": "1-abc"}, "annotations": annotations}
    pod = read_pod({"metadata": metadata, **GROUP["template"]})
    assert (pod.revision, pod.drain, pod.hosts) == ("1-abc", ("ab12", "named", True, 0), 4)
    assert (pod.metadata_stamp, pod.ray_version) == ("0123456789ab;team;note", "2.61.0")


def record_from(kind, spec, status, state, **more):
    document = {
        "apiVersion": "ray.io/v1",
        "kind": kind.KIND,
        "metadata": {"name": "demo", "namespace": "ml"},
        "spec": spec,
    }
    values = {"format": 1, "manifest": document, "generation": 4, "status": status, "state": state}
    data = {**{key: json.dumps(value) for key, value in values.items()}, **more}
    metadata = {**METADATA, "name": f"demo-{kind.KIND.lower()}", "labels": {"rayops.k8s/record": kind.KIND.lower()}}
    record = record_config_map.decode(kind, {"metadata": metadata, "data": data})
    assert (record.document, record.generation, record.status) == (document, 4, status)
    assert json.loads(record_config_map.encode(record)["data"]["state"]) == state
    return record


def test_a_jobs_record_opens_whole_and_its_job_is_not_run_anew():
    spec = {"entrypoint": "python train.py", "clusterSelector": {"ray.io/cluster": "demo"}, "backoffLimit": 1}
    status = {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED", "endTime": "2026-01-01T00:00:00Z"}
    state = {"attempt": "x7k2p", "identity": "7a87941016da3f0156ee", "package": "ab12", "log_offset": 3}
    job = record_from(JobRecord, spec, status, state, logs="done\n")
    assert rules.identity(job.spec, "ab12") == state["identity"]
    assert (rules.is_finished(job), rules.attempt_mark(job), job.logs) == (True, "demo/x7k2p", "done\n")


def test_a_record_with_a_placeholder_opens_whole_and_has_format_2():
    spec = {"entrypoint": "train --token withheld-0123456789ab", "clusterSelector": {"ray.io/cluster": "demo"}}
    job = withholding(record_from(JobRecord, spec, {}, {}))
    data = {"withheld-0123456789ab": "eJyLVjI1SksxSjIzTTVOM1XSUVAqKUrMzFPQ1S3Jz07NU8gozStJLTJSigUA91MMkQ=="}
    secrets = {"demo-rayjob-withheld": {"metadata": {}, "data": data}}
    client = SimpleNamespace(get=lambda _resource, name: secrets[name])
    assert completed(client, job).spec["entrypoint"] == "train --token hunter2"
    stored = record_config_map.encode(job)
    assert (stored["data"]["format"], stored["metadata"]["annotations"]) == ("2", {"rayops.k8s/withheld": "{}"})


def test_a_services_record_opens_whole_and_is_written_back_the_same():
    clusters = {
        "active": "demo-b",
        "pending": "demo-c",
        "retired": {"demo-a": 1767225600},
        "started_with": {"demo-b": {"proxy_location": "HeadOnly"}},
        "sent": {"demo-b": "ab12"},
        "named": 3,
    }
    state = {**clusters, "services": ["demo-serve-svc"], "settings": {"cluster_domain": "example.com"}}
    service = record_from(ServiceRecord, {"rayClusterConfig": SPEC}, {}, state)
    assert {key: getattr(service.state, key) for key in clusters} == clusters
