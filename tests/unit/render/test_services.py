"""The head Service and its ports."""

from __future__ import annotations

import random

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._render.objects.head_service import render_head_service
from ansible_collections.rayops.k8s.plugins.module_utils._render.ports import (
    dashboard_port,
    dashboard_service_port,
    gcs_port,
)
from tests.unit.manifest.builders import HEAD, HEAD_RAY, cluster
from tests.unit.render.pods import head

DECLARED = f"{HEAD_RAY}.ports"
WRITTEN = f"{HEAD}.headService.spec.ports"
NEEDED = {"dashboard": 8265, "gcs-server": 6379, "metrics": 8080}
ALL = {**NEEDED, "client": 10001, "serve": 8000}


@pytest.mark.parametrize(
    ("edits", "ports"),
    [
        ({}, ALL),
        ({DECLARED: [{"containerPort": 9000}]}, {**NEEDED, "9000-port": 9000}),
        ({DECLARED: [{"containerPort": 6379, "name": "gcs"}]}, {"dashboard": 8265, "gcs": 6379, "metrics": 8080}),
        ({DECLARED: [{"containerPort": 6379, "protocol": "UDP"}]}, {**NEEDED, "6379-port-udp": 6379}),
        ({DECLARED: [{"containerPort": 80, "name": "dashboard"}]}, {**NEEDED, "dashboard": 80, "8265-port": 8265}),
        ({f"{HEAD}.rayStartParams": {"port": 7, "metrics-export-port": 9}}, {**ALL, "gcs-server": 7, "metrics": 9}),
        (
            {f"{HEAD}.rayStartParams.port": 7, DECLARED: [{"containerPort": 6379, "name": "gcs-server"}]},
            {**NEEDED, "gcs-server": 7},
        ),
        ({WRITTEN: [{"name": "dashboard", "port": 80, "targetPort": 8265}]}, {**ALL, "dashboard": 80}),
    ],
)
def test_ports(edits, ports):
    rendered = render_head_service(cluster(edits))["spec"]["ports"]
    assert [(port["name"], port["port"]) for port in rendered] == sorted(ports.items())


def test_the_dashboard_is_found_behind_a_named_target():
    spec = cluster(
        {DECLARED: [{"name": "ui", "containerPort": 8265}], WRITTEN: [{"name": "ui", "port": 80, "targetPort": "ui"}]}
    )
    assert (dashboard_port(spec), dashboard_service_port(spec)) == (8265, 80)


def test_any_ports_give_one_valid_service_in_any_order():
    rng = random.Random(3)

    def some_ports(number_field):
        names = rng.sample([*ALL, "web", None, None], rng.randint(0, 4))
        numbers = [*ALL.values(), 80]
        return [
            {"name": name, number_field: rng.choice(numbers), "protocol": rng.choice([None, "UDP"])} for name in names
        ]

    for _ in range(200):
        edits = {DECLARED: some_ports("containerPort"), WRITTEN: some_ports("port")}
        shuffled = {path: rng.sample(ports, len(ports)) for path, ports in edits.items()}
        spec = cluster(edits)
        service = render_head_service(spec)
        assert (service, head(edits)) == (render_head_service(cluster(shuffled)), head(shuffled))
        ports = service["spec"]["ports"]
        numbers = {(port["port"], port["protocol"]) for port in ports}
        assert len({port["name"] for port in ports}) == len(numbers) == len(ports)
        assert {(gcs_port(spec), "TCP"), (dashboard_service_port(spec), "TCP")} <= numbers


@pytest.mark.parametrize(
    ("edits", "settings", "kind", "headless"),
    [
        ({}, {}, "ClusterIP", True),
        ({}, {"head_cluster_ip": True}, "ClusterIP", False),
        ({f"{HEAD}.serviceType": "NodePort"}, {}, "NodePort", False),
        ({f"{HEAD}.headService.metadata.name": "own"}, {}, "ClusterIP", False),
        (
            {f"{HEAD}.serviceType": "NodePort", f"{HEAD}.headService.spec.type": "LoadBalancer"},
            {},
            "LoadBalancer",
            False,
        ),
    ],
)
def test_type(edits, settings, kind, headless):
    spec = render_head_service(cluster(edits, **settings))["spec"]
    assert (spec["type"], spec.get("clusterIP") == "None", "publishNotReadyAddresses" in spec) == (
        kind,
        headless,
        headless,
    )


def test_a_written_service_is_the_base_but_always_selects_the_head():
    base = {"metadata": {"namespace": "x", "annotations": {"a": "1", "b": "1"}}, "spec": {"selector": {"app": "x"}}}
    edits = {f"{HEAD}.headService": base, "spec.headServiceAnnotations.b": "2"}
    service = render_head_service(cluster(edits))
    assert (service["metadata"]["namespace"], service["metadata"]["annotations"]) == ("ml", {"a": "1", "b": "2"})
    assert service["spec"]["selector"].items() <= head(edits)["metadata"]["labels"].items()
