"""The lifecycle of the objects that optional features bring."""

from contextlib import contextmanager

import pytest

from tests.support.clusters import names, pods, summary, uids, with_group
from tests.support.manifests import ray_cluster
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")


@contextmanager
def third_party_kinds(kube, group, *kinds, version="v1"):
    """Only the CRDs: no controller acts on these objects."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in kinds:
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": versions,
        }
        metadata = {"name": f"{kind.lower()}s.{group}"}
        kube.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": metadata,
                "spec": spec,
            }
        )
    try:
        eventually(
            lambda: len(kube.kubectl("api-resources", f"--api-group={group}", "-o", "name").split()) == len(kinds)
        )
        yield
    finally:
        for kind in kinds:
            kube.delete("customresourcedefinitions", f"{kind.lower()}s.{group}")
        eventually(lambda: not any(name.endswith(group) for name in names(kube.list("customresourcedefinitions"))))


def test_objects_come_follow_and_go_with_their_features_and_restart_nothing(run, kube, audit):
    def generated():
        return sum(
            len(kube.list(kind)) for kind in ("ingresses", "networkpolicies", "poddisruptionbudgets", "services")
        )

    run("ray_cluster", definition=ray_cluster())
    before = uids(pods(kube))
    manifest = with_group(ray_cluster(networkPolicy={"mode": "DenyAllIngress"}), "headgroup", enableIngress=True)
    manifest["metadata"]["annotations"] = {"ray.io/enable-serve-service": "true"}
    run("ray_cluster", definition=manifest, pod_disruption_budget={"max_unavailable": 1})
    assert generated() == 6
    mark = audit.mark()
    assert not run("ray_cluster", definition=manifest)["changed"]
    assert audit.writes(since=mark) == []

    run("ray_cluster", definition=with_group(manifest, "headgroup", ingressOptions={"host": "ray.example.com"}))
    assert kube.list("ingresses")[0]["spec"]["rules"][0]["host"] == "ray.example.com"
    run("ray_cluster", definition=manifest)
    assert "host" not in kube.list("ingresses")[0]["spec"]["rules"][0]

    run("ray_cluster", definition=ray_cluster(), pod_disruption_budget={})
    assert (generated(), uids(pods(kube))) == (1, before)


@pytest.mark.parametrize(
    ("manifest", "options", "api"),
    [
        (ray_cluster(tlsOptions={"enabled": True}), {}, "cert-manager.io/v1"),
        (ray_cluster(), {"batch_scheduler": "volcano"}, "scheduling.volcano.sh/v1beta1"),
    ],
)
def test_a_missing_third_party_crd_is_refused_by_name(run, audit, manifest, options, api):
    mark = audit.mark()
    assert api in run.failing("ray_cluster", definition=manifest, **options)["msg"]
    assert audit.writes(since=mark) == []


def test_certificates_follow_the_pods_addresses(run, server, kube):
    with third_party_kinds(kube, "cert-manager.io", "Issuer", "Certificate"):
        deploy = {"definition": ray_cluster(tlsOptions={"enabled": True}), "kubeconfig": server.kubeconfig}
        run("ray_cluster", **deploy)
        listed = {
            address
            for certificate in kube.list("certificates")
            for address in certificate["spec"].get("ipAddresses", ())
        }
        assert listed == {"127.0.0.1", *(pod["status"]["podIP"] for pod in pods(kube))}
        assert not run("ray_cluster", **deploy)["changed"]
        run("ray_cluster", state="absent", **deploy)
        assert kube.list("certificates") + kube.list("issuers") == []


def test_on_openshift_the_dashboard_gets_a_route(run, server, kube):
    deploy = {"definition": with_group(ray_cluster(), "headgroup", enableIngress=True), "kubeconfig": server.kubeconfig}
    with third_party_kinds(kube, "route.openshift.io", "Route"):
        run("ray_cluster", **deploy)
        assert (len(kube.list("routes")), len(kube.list("ingresses"))) == (1, 0)
        run("ray_cluster", ingress_on_openshift=True, **deploy)
        assert (len(kube.list("routes")), len(kube.list("ingresses"))) == (0, 1)


def test_on_openshift_dns_is_allowed_without_an_ingress_and_a_route_gets_a_new_host_by_replacement(run, server, kube):
    closed = ray_cluster(networkPolicy={"mode": "DenyAll"})
    with third_party_kinds(kube, "route.openshift.io", "Route"):
        run("ray_cluster", definition=closed)
        assert all("openshift-dns" in str(policy["spec"]["egress"]) for policy in kube.list("networkpolicies"))
        for host in ("a.example.test", "b.example.test"):
            manifest = with_group(closed, "headgroup", enableIngress=True, ingressOptions={"host": host})
            result = run("ray_cluster", definition=manifest, kubeconfig=server.kubeconfig)
        assert ("replace", "Route", "", "changed") in summary(result)
        assert [route["spec"]["host"] for route in kube.list("routes")] == ["b.example.test"]


def test_a_retained_claim_outlives_its_cluster_and_is_taken_up_again(run, kube):
    def manifest(policy):
        return ray_cluster(gcsFaultToleranceOptions={"backend": "rocksdb", "storage": {"deletionPolicy": policy}})

    def claim():
        return kube.get("persistentvolumeclaims", "demo-gcs-pvc")["metadata"]

    run("ray_cluster", definition=manifest("DeleteWithCluster"))
    assert claim()["ownerReferences"]
    run("ray_cluster", definition=manifest("Retain"))
    assert "ownerReferences" not in claim()
    uid = claim()["uid"]
    assert "PersistentVolumeClaim demo-gcs-pvc" in run("ray_cluster", name="demo", state="absent")["notes"][0]

    run("ray_cluster", definition=manifest("DeleteWithCluster"))
    assert claim()["uid"] == uid
    assert ("delete", "PersistentVolumeClaim", "", "teardown") in summary(
        run("ray_cluster", name="demo", state="absent")
    )


def test_a_redis_cleanup_that_never_ends_does_not_block_a_teardown(run, kube):
    manifest = ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379", "externalStorageNamespace": "mine"})
    manifest["metadata"]["annotations"] = {"ray.io/gcs-ft-deletion-timeout": "1"}
    run("ray_cluster", definition=manifest)
    (warning,) = run("ray_cluster", name="demo", state="absent")["warnings"]
    assert "may still be in Redis" in warning
    assert "(mine)" in warning
    assert (kube.list("jobs"), kube.get("configmaps", "demo-raycluster")) == ([], None)


def test_a_pod_monitor_selects_the_pods_and_names_their_token(run, server, kube, audit):
    as_admin = {"definition": ray_cluster(), "kubeconfig": server.kubeconfig}
    run("ray_cluster", **as_admin)
    before, mark = uids(pods(kube)), audit.mark()
    mistakes = {"monitoring.coreos.com/v1": True, "pod_monitor: ": "maybe", "pod_monitor.label:": {"label": {}}}
    for words, value in {**mistakes, "pod_monitor.interval": {"interval": 30}}.items():
        assert words in run.failing("ray_cluster", pod_monitor=value, **as_admin)["msg"]
    assert audit.writes(since=mark) == []

    with third_party_kinds(kube, "monitoring.coreos.com", "PodMonitor"):
        run("ray_cluster", pod_monitor={"labels": {"release": "ours"}, "interval": "30s"}, **as_admin)
        (monitor,) = kube.list("podmonitors", "release=ours")
        (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
        assert (endpoint["port"], endpoint["interval"]) == ("metrics", "30s")
        for pod in pods(kube):
            ray = pod["spec"]["containers"][0]
            assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
            assert "metrics" in [port["name"] for port in ray["ports"]]
            token = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": endpoint["authorization"]["credentials"]}}
            assert token in ray["env"]
        assert not run("ray_cluster", **as_admin)["changed"]

        run("ray_cluster", pod_monitor="true", **as_admin)
        assert (len(kube.list("podmonitors")), kube.list("podmonitors", "release")) == (1, [])
        run("ray_cluster", pod_monitor="false", **as_admin)
        assert (kube.list("podmonitors"), uids(pods(kube))) == ([], before)
