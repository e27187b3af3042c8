"""The rules of the optional features."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.normalise import normalise_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.validate import validate_cluster
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_POD, WORKER_RAY, cluster, document
from tests.unit.manifest.features import (
    AUTOSCALING,
    COLLECTOR,
    COLLECTOR_OPTIONS,
    FT,
    GANG,
    INGRESS,
    LEGACY_REDIS,
    POLICY,
    RAY_SERVICE,
    REDIS,
    ROCKSDB,
    SERVE,
    TLS,
    variables,
)

OPTIONS = "spec.autoscalerOptions"
HEAD_ENV = f"{HEAD_RAY}.env"
COLLECTOR_ENV = f"{COLLECTOR_OPTIONS}.env"
V2 = variables(RAY_enable_autoscaler_v2="1")


def field_of(message):
    return message.partition(": ")[0]


@pytest.mark.parametrize(
    ("edits", "field"),
    [
        ({f"{WORKER}.replicas": 50_000, f"{WORKER}.numOfHosts": 2}, "workerGroupSpecs"),
        ({"spec.managedBy": "kueue.x-k8s.io/multikueue"}, "managedBy"),
        ({**RAY_SERVICE, "spec.upgradeStrategy.type": "Recreate"}, "upgradeStrategy.type"),
        ({**AUTOSCALING, f"{WORKER}.suspend": True}, "suspend"),
        ({**AUTOSCALING, f"{OPTIONS}.idleTimeoutSeconds": -1}, "Options.idleTimeoutSeconds"),
        ({**AUTOSCALING, f"{WORKER}.idleTimeoutSeconds": -1}, "[0].idleTimeoutSeconds"),
        ({**AUTOSCALING, f"{OPTIONS}.version": "v1", f"{WORKER}.idleTimeoutSeconds": 0}, "idleTimeoutSeconds"),
        ({**AUTOSCALING, "spec.rayVersion": "2.55.0", f"{WORKER}.priority": 1}, "priority"),
        ({**AUTOSCALING, f"{WORKER}.rayStartParams.resources": {"licence": 0.5}}, "rayStartParams.resources"),
        ({HEAD_ENV: V2}, "env"),
        ({**AUTOSCALING, HEAD_ENV: V2, f"{OPTIONS}.version": "v2"}, "version"),
        ({**AUTOSCALING, f"{OPTIONS}.version": "v2", f"{WORKER_POD}.restartPolicy": "Always"}, "restartPolicy"),
        ({**AUTOSCALING, f"{OPTIONS}.env": variables(KUBERAY_GEN_AUTOSCALER_START_CMD="x")}, "env"),
        ({**AUTOSCALING, f"{WORKER}.rayStartParams.num-cpus": "0.5"}, "num-cpus"),
        ({**AUTOSCALING, f"{WORKER_RAY}.resources": {}}, "resources"),
        ({**AUTOSCALING, f"{HEAD_RAY}.name": "autoscaler"}, "containers"),
        ({FT: {}}, "redisAddress"),
        ({**REDIS, "metadata.annotations": {"ray.io/ft-enabled": "false"}}, "ft-enabled"),
        ({**REDIS, "metadata.annotations": {"ray.io/external-storage-namespace": "a"}}, "storage-namespace"),
        ({**REDIS, f"{HEAD}.rayStartParams.redis-password": "hunter2"}, "redis-password"),
        ({**REDIS, HEAD_ENV: variables(REDIS_PASSWORD="hunter2")}, "env"),
        ({**REDIS, f"{FT}.storage": {}}, "storage"),
        ({HEAD_ENV: variables(RAY_REDIS_ADDRESS="redis://:hunter2@a:1")}, "env"),
        ({f"{HEAD}.rayStartParams.redis-username": "a"}, "redis-username"),
        ({**ROCKSDB, **REDIS}, "redisAddress"),
        ({**ROCKSDB, f"{FT}.storage": {"claimName": "a", "size": "1Gi"}}, "size"),
        ({**ROCKSDB, HEAD_ENV: variables(RAY_gcs_storage="a")}, "env"),
        ({**ROCKSDB, f"{HEAD_RAY}.volumeMounts": [{"name": "a", "mountPath": "/data/gcs/"}]}, "volumeMounts"),
        ({**TLS, f"{WORKER_RAY}.env": variables(RAY_USE_TLS="1")}, "env"),
        ({**TLS, f"{OPTIONS}.volumeMounts": [{"name": "ray-tls", "mountPath": "/a"}]}, "volumeMounts"),
        ({"spec.networkPolicy": {"mode": "DenyAllEgress", "head": {"ingressRules": [{}]}}}, "ingressRules"),
        ({"spec.networkPolicy.workerGroups": [{"groupName": "other"}]}, "groupName"),
        ({"spec.networkPolicy.head.ingressRules": [{"form": []}]}, "form"),
        ({**POLICY, f"{WORKER}.groupName": "GPU"}, "groupName"),
        ({**INGRESS, f"{HEAD}.ingressOptions.path": "ray"}, "path"),
        ({"spec.historyServerOptions": {}}, "collectorOptions"),
        ({**COLLECTOR, f"{COLLECTOR_OPTIONS}.image": None}, "image"),
        ({**COLLECTOR, f"{WORKER_RAY}.name": "ray-history-collector"}, "containers"),
        ({**COLLECTOR, f"{COLLECTOR_ENV}.2": {"name": "POD_IP"}}, "env"),
        ({**COLLECTOR, COLLECTOR_ENV: []}, "env"),
        ({**COLLECTOR, COLLECTOR_ENV: variables(STORAGE_BACKEND="s3")}, "env"),
        ({**COLLECTOR, COLLECTOR_ENV: variables(STORAGE_BACKEND="azureblob")}, "env"),
    ],
)
def test_refusals(edits, field):
    with pytest.raises(ManifestError) as raised:
        validate_cluster(cluster(edits))
    (problem,) = raised.value.problems
    assert field_of(problem).endswith(field)
    assert "hunter2" not in problem


@pytest.mark.parametrize(
    ("edits", "settings", "field"),
    [
        ({"metadata.labels": {"volcano.sh/queue-name": "a"}}, {"batch_scheduler": "yunikorn"}, "queue-name"),
        ({"metadata.labels": {"ray.io/scheduler-name": "volcano"}}, {}, "scheduler-name"),
        (GANG, {}, "gang-scheduling-enabled"),
        (
            {**GANG, "metadata.annotations": {"yunikorn.apache.org/task-groups": '[{"name": "a", "minMember": 0}]'}},
            {"batch_scheduler": "yunikorn"},
            "task-groups",
        ),
        ({f"{WORKER_POD}.schedulerName": "other"}, {"batch_scheduler": "volcano"}, "schedulerName"),
        ({f"{OPTIONS}.version": "v2"}, {}, "autoscalerOptions"),
        ({f"{WORKER}.priority": 1}, {}, "priority"),
        ({"metadata.annotations": {"ray.io/ippr": "{}"}}, {}, "ippr"),
        ({**AUTOSCALING, "metadata.annotations": {"ray.io/ippr": "{}"}}, {}, "ippr"),
        ({**AUTOSCALING, f"{WORKER_POD}.restartPolicy": "Always"}, {}, "restartPolicy"),
        ({**AUTOSCALING, f"{WORKER}.resources.cpu": 1}, {}, "resources.cpu"),
        ({**AUTOSCALING, **POLICY}, {}, "egressRules"),
        ({**INGRESS, **POLICY}, {}, "ingressRules"),
        ({f"{HEAD}.ingressOptions.host": "a"}, {}, "ingressOptions"),
        ({**INGRESS, f"{HEAD}.ingressOptions.tls": [{"secretName": "a"}]}, {"openshift": True}, "tls"),
        ({**SERVE, f"{HEAD_RAY}.ports": [{"containerPort": 1}]}, {}, "ports"),
        (TLS, {}, "tlsOptions"),
        ({**LEGACY_REDIS, HEAD_ENV: []}, {}, "env"),
        ({f"{HEAD_RAY}.envFrom": [{"secretRef": {"name": "a"}}]}, {}, "envFrom"),
        ({f"{HEAD_RAY}.image": "a/ray:2.61.0", f"{WORKER_RAY}.image": "a/ray-ml:2.9.0-gpu"}, {}, "image"),
        ({}, {"pod_disruption_budget": {"max_unavailable": 0}}, "pod_disruption_budget"),
    ],
)
def test_warnings(edits, settings, field):
    (warning,) = validate_cluster(cluster(edits, **settings))
    assert field_of(warning).endswith(field)


@pytest.mark.parametrize(
    "edits",
    [
        *(AUTOSCALING, REDIS, LEGACY_REDIS, ROCKSDB, POLICY, INGRESS, SERVE, COLLECTOR, RAY_SERVICE),
        {**AUTOSCALING, f"{WORKER}.idleTimeoutSeconds": 5, f"{WORKER}.priority": 2},
        {f"{HEAD_RAY}.image": "a/ray:2.61.0", f"{WORKER_RAY}.image": "a/app:2.9.0"},
        {f"{HEAD_RAY}.envFrom": [{"secretRef": {"name": "a"}, "prefix": "AWS_"}]},
    ],
)
def test_plain_uses_pass_quietly(edits):
    assert validate_cluster(cluster(edits)) == ()


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_scheduler": "kueue"},
        {"pod_disruption_budget": {"max_unavailable": 1, "min_available": 1}},
        {"pod_disruption_budget": {"maxUnavailable": 1}},
        *({"pod_disruption_budget": {"min_available": amount}} for amount in (-1, "101%", 0.5, True, [1])),
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ManifestError, match=next(iter(settings))):
        validate_cluster(cluster(**settings))


def test_idle_termination_without_a_timeout_is_dropped_with_a_warning():
    normalised, (warning,) = normalise_cluster(document({"spec.idleTerminationOptions.policy": "Delete"}))
    assert field_of(warning) == "spec.idleTerminationOptions"
    assert "idleTerminationOptions" not in normalised["spec"]
