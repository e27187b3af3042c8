"""Conditions of managed clusters, built around a real API server. test_reaching_ray.py has the blocked Pod proxy."""

import os
import re
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.sandbox.tools import control_plane_bin
from tests.support.clusters import names, pods
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import example_service
from tests.support.waiting import eventually
from tests.support.webhook import mutating_webhook

pytestmark = pytest.mark.usefixtures("kubelet")

needs_ipv6 = pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="This machine has no IPv6")


@pytest.fixture
def editor_without(kube, account):
    """Makes an account that has `edit`, but for one API group, as under an access policy of EKS."""

    def make(group):
        rules = [rule for rule in kube.get("clusterroles", "edit")["rules"] if group not in rule["apiGroups"]]
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
        kube.create({**role, "metadata": {"name": kube.namespace}})
        return {"kubeconfig": account(kube.namespace).kubeconfig}

    yield make
    kube.delete("clusterroles", kube.namespace)


def test_with_no_right_to_custom_resources_a_cluster_lives_beside_the_crd(run, kube, our_crd, editor_without, audit):
    limited = editor_without("ray.io")
    run("ray_cluster", definition=ray_cluster("theirs"))
    assert names(kube.list("rayclusters")) == ["theirs"]

    run("ray_cluster", definition=ray_cluster(), **limited)
    run("ray_worker_group", cluster="demo", replicas=2, **limited)
    assert len(pods(kube, "workers")) == 2
    assert names(run("ray_cluster_info", **limited)["clusters"]) == ["demo"]
    assert not run("ray_cluster", name="demo")["changed"]
    run("ray_cluster", name="demo", state="absent", **limited)
    assert pods(kube) == []

    mark = audit.mark()
    refusal = run.failing("ray_cluster", definition=ray_cluster("theirs"), **limited)["msg"]
    assert "ask for the right to get rayclusters in the API group ray.io" in refusal
    assert audit.writes(since=mark) == []


def test_with_no_right_to_leases_a_run_names_the_command_before_any_write(run, server, kube, editor_without, audit):
    run("ray_cluster", definition=ray_cluster("old"))
    limited, mark = editor_without("coordination.k8s.io"), audit.mark()
    calls = [
        ("ray_cluster", {"definition": ray_cluster()}),
        ("ray_cluster", {"definition": ray_cluster(), "check": True}),
        ("ray_worker_group", {"cluster": "old", "replicas": 2}),
        ("ray_cluster", {"name": "old", "state": "suspended"}),
        ("ray_cluster", {"name": "old", "state": "absent"}),
        ("ray_cluster", {"name": "old", "state": "absent", "check": True}),
        ("ray_job", {"definition": ray_job(rayClusterSpec=ray_cluster()["spec"])}),
        ("ray_service", {"definition": list(example_service())}),
    ]

    messages = [run.failing(module, **options, **limited)["msg"] for module, options in calls]

    assert audit.writes(since=mark) == []
    (command,) = {re.search(r"has to run, once: (.*)", message)[1] for message in messages}
    as_administrator = {"PATH": f"{control_plane_bin()}:{os.defpath}", "KUBECONFIG": server.kubeconfig}
    subprocess.run(command, shell=True, env=as_administrator, cwd=server.folder, check=True, timeout=60)
    eventually(lambda: not run.execute("ray_cluster", True, False, calls[0][1] | limited).get("failed"))
    run("ray_cluster", definition=ray_cluster(), **limited)
    run("ray_cluster", name="old", state="absent", **limited)
    assert (len(pods(kube)), pods(kube, cluster="old"), kube.list("leases")) == (2, [], [])


@pytest.mark.parametrize("kind", ["ray_cluster", "ray_job", "ray_service"])
def test_with_no_right_to_leases_a_teardown_of_any_kind_writes_nothing(run, kube, ray, editor_without, audit, kind):
    manifests = {
        "ray_cluster": ray_cluster(),
        "ray_job": ray_job(rayClusterSpec=ray_cluster()["spec"]),
        "ray_service": list(example_service()),
    }
    run(kind, definition=manifests[kind], wait=False)
    limited, mark = editor_without("coordination.k8s.io"), audit.mark()

    assert "has to run, once" in run.failing(kind, definition=manifests[kind], state="absent", **limited)["msg"]
    assert audit.writes(since=mark) == []


def test_requests_that_a_webhook_raises_are_no_drift(run, kube, account, audit, tmp_path):
    def raise_requests(obj):
        spec = "/spec" if obj["kind"] == "Pod" else "/spec/template/spec"
        return [{"op": "add", "path": f"{spec}/containers/0/resources", "value": {"requests": {"cpu": "250m"}}}]

    deploy = {"definition": ray_cluster(), "keeper": True, "wait": False, "kubeconfig": account("admin").kubeconfig}
    with mutating_webhook(kube, tmp_path, raise_requests, deployments=True):
        run("ray_cluster", **deploy)
        keeper = kube.get("deployments", "rayops-keeper")["spec"]["template"]
        for pod in (keeper, *pods(kube)):
            assert pod["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "250m"}}

        assert run("ray_cluster", check=True, **deploy)["actions"] == []
        mark = audit.mark()
        assert run("ray_cluster", **deploy)["actions"] == []
        assert [write for write in audit.writes(since=mark) if write.resource != "configmaps"] == []

        kube.patch("deployments", "rayops-keeper", {"spec": {"replicas": 0}})
        run("ray_cluster", **deploy)
        assert kube.get("deployments", "rayops-keeper")["spec"]["replicas"] == 1


@needs_ipv6
def test_the_keeper_answers_probes_over_ipv6(run, server, kube, account, tmp_path):
    run("ray_cluster", definition=ray_cluster(), keeper=True, wait=False, kubeconfig=account("admin").kubeconfig)

    with running_keeper(server, kube, tmp_path, host="[::1]") as keeper:
        assert keeper.address.startswith("[::1]:")
        assert keeper.page("/healthz") == "ok"


@contextmanager
def on_ipv6_loopback(url):
    """Yields a URL on ::1 that leads to the same server."""
    target = urlsplit(url)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((target.hostname, target.port), 10) as upstream:
                other = {self.request: upstream, upstream: self.request}
                while (ready := select.select(list(other), [], [], 30)[0]) and (data := ready[0].recv(65536)):
                    other[ready[0]].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        address_family, daemon_threads = socket.AF_INET6, True

    with Server(("::1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"https://[::1]:{relay.server_address[1]}"
        relay.shutdown()


@needs_ipv6
def test_an_api_server_on_ipv6_takes_requests_watches_and_exec(run, server, kube, ray, editor):
    kubeconfig = yaml.safe_load(Path(editor.kubeconfig).read_text())

    with on_ipv6_loopback(server.url) as url:
        kubeconfig["clusters"][0]["cluster"] |= {"server": url, "tls-server-name": "127.0.0.1"}
        run("ray_cluster", definition=ray_cluster(groups={"workers": 2}), kubeconfig=kubeconfig)
        run("ray_worker_group", cluster="demo", replicas=1, kubeconfig=kubeconfig)

    assert [drain.accepted for drain in ray.drains] == [True]
    assert len(pods(kube, "workers")) == 1
