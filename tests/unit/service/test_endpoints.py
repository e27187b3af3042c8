import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.head_service import render_head_service
from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.service_endpoints import render_stable_services

from .builders import HEAD, cluster, manifest


def services(edits):
    """The stable head and serve Services, and the cluster's own head Service."""
    spec = cluster("greeter-a", edits).spec
    return [*render_stable_services(manifest(edits).document, spec), render_head_service(spec)]


@pytest.mark.parametrize(
    ("edits", "types"),
    [
        ({}, ["ClusterIP", "ClusterIP", "ClusterIP"]),
        ({f"{HEAD}.serviceType": "LoadBalancer"}, ["ClusterIP", "LoadBalancer", "ClusterIP"]),
        ({"serveService.spec.type": "NodePort"}, ["ClusterIP", "NodePort", "ClusterIP"]),
        ({f"{HEAD}.headService.spec.type": "LoadBalancer"}, ["LoadBalancer", "ClusterIP", "ClusterIP"]),
    ],
)
def test_only_what_is_asked_for_is_exposed(edits, types):
    assert [service["spec"]["type"] for service in services(edits)] == types


@pytest.mark.parametrize(
    ("written", "ports"),
    [
        ([], [("serve", 8000, 8000)]),
        ([{"name": "serve", "port": 80, "targetPort": 8000}], [("serve", 80, 8000)]),
        ([{"name": "http", "port": 8000}], [("http", 8000, 8000)]),
        ([{"name": "z", "port": 2}, {"port": 1}], [("1-port", 1, 1), ("serve", 8000, 8000), ("z", 2, 2)]),
    ],
)
def test_serve_ports(written, ports):
    serve = services({"serveService.spec.ports": written})[1]
    assert [(port["name"], port["port"], port["targetPort"]) for port in serve["spec"]["ports"]] == ports


def test_a_custom_service_keeps_all_but_its_selector():
    metadata = {"name": "front", "labels": {"team": "ml"}, "annotations": {"a": "b"}}
    head, serve, _ = services({"serveService": {"metadata": metadata, "spec": {"selector": {"app": "mine"}}}})
    assert (serve["metadata"]["name"], serve["metadata"]["annotations"]) == ("front", {"a": "b"})
    assert serve["metadata"]["labels"]["team"] == "ml"
    of_cluster = {"ray.io/cluster": "greeter-a", "app.kubernetes.io/managed-by": "rayops.k8s"}
    assert serve["spec"]["selector"] == {**of_cluster, "ray.io/serve": "true"}
    assert head["spec"]["selector"] == {**of_cluster, "ray.io/node-type": "head"}


def test_a_port_for_grpc_does_not_hide_the_one_for_http():
    serve = services({f"{HEAD}.template.spec.containers.0.ports": [{"name": "serve-grpc", "containerPort": 9000}]})[1]
    assert [(port["name"], port["port"]) for port in serve["spec"]["ports"]] == [("serve", 8000), ("serve-grpc", 9000)]
