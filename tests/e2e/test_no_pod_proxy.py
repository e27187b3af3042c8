"""Real Ray behind a firewall that drops the API server's packets to the dashboard, as EKS's security groups do."""

import hashlib
import random

import pytest

from tests.sandbox.commands import run as run_program
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually


@pytest.fixture
def firewall(server):
    """The API server is in the node's network. Packets between Pods take another chain."""
    if not (server.folder / "node.pid").exists():
        pytest.skip("Only the built-in sandbox lets a test change the node's firewall")
    iptables = ["nsenter", "--net", f"--target={(server.folder / 'node.pid').read_text()}", "iptables", "--wait"]
    rule = ["OUTPUT", "--protocol", "tcp", "--dport", "8265", "--jump", "DROP"]
    run_program(*iptables, "--insert", *rule)
    yield
    run_program(*iptables, "--delete", *rule)


@pytest.mark.extended
@pytest.mark.usefixtures("firewall")
def test_a_large_job_runs_unlogged_and_the_keeper_cleans_up(run, server, kube, account, audit, tmp_path):
    data = random.Random(0).randbytes(20_000_000)
    (tmp_path / "data.bin").write_bytes(data)
    cluster = ray_cluster(image=server.image, groups={}, rayVersion=server.ray_version)
    # It has to outlast the run, whose requests by exec are slow on a busy machine.
    manifest = ray_job("sha256sum data.bin; sleep 15", rayClusterSpec=cluster["spec"], shutdownAfterJobFinishes=True)
    options = {"kubeconfig": account("admin").kubeconfig, "working_dir": str(tmp_path), "keeper": True, "wait": False}

    assert run("ray_job", definition=manifest, **options)["cleanup"]["by"] == "keeper"
    eventually(lambda: not kube.list("pods") and not kube.list("deployments"), timeout=120)

    info = run("ray_job_info", name="job")
    assert info["job"]["status"]["jobStatus"] == "SUCCEEDED"
    assert hashlib.sha256(data).hexdigest() in info["logs"]
    uris = [request.uri for request in audit.requests()]
    assert [uri for uri in uris if any(word in uri for word in ("sha256sum", "_ray_pkg_", "api/jobs"))] == []
    assert len({uri for uri in uris if "/exec?" in uri}) == 1, "an exec's URL depends on its request"
    assert sum("/proxy/" in uri for uri in uris) == 1
