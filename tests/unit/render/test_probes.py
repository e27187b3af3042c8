"""The probes' scripts, under real bash and against a real HTTP server."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.unit.manifest.builders import HEAD, WORKER, WORKER_RAY
from tests.unit.render.pods import head, ray, worker

SERVES = {"metadata.labels": {"ray.io/originated-from-crd": "RayService"}}


@pytest.fixture
def node(shell):
    """Answers for the agent, the dashboard and the proxy. The image has no wget, and its proxy leads nowhere."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = 503 if self.path in server.failing else 200
            self.send_response(status if "User-Agent" in self.headers else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    shell.install("wget", "exit 127")
    shell.options["env"]["http_proxy"] = "http://127.0.0.1:1"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failing = set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def serving_worker(node, **settings):
    ports = [{"name": "serve", "containerPort": node.server_port}]
    agent = {f"{WORKER}.rayStartParams.dashboard-agent-listen-port": node.server_port}
    return worker({**SERVES, **agent, f"{WORKER_RAY}.ports": ports}, **settings)


@pytest.mark.parametrize("dashboard", [True, False])
@pytest.mark.parametrize("gcs_is_up", [True, False])
def test_the_heads_liveness_follows_gcs(shell, node, dashboard, gcs_is_up):
    shell.install("ray", str(gcs_is_up).lower())
    node.failing = set() if dashboard and gcs_is_up else {"/api/gcs_healthz"}
    ports = dict.fromkeys(("dashboard-port", "dashboard-agent-listen-port"), node.server_port)
    probe = ray(head({f"{HEAD}.rayStartParams": {**ports, "include-dashboard": dashboard}}))["livenessProbe"]
    assert (shell.run(probe["exec"]).returncode == 0) == gcs_is_up


@pytest.mark.parametrize("failing", [None, "/api/local_raylet_healthz", "/-/healthz"])
def test_a_serving_worker_needs_its_raylet_and_its_proxy_and_says_which_failed(shell, node, failing):
    node.failing = {failing}
    result = shell.run(ray(serving_worker(node))["readinessProbe"]["exec"])
    said = f"GET {failing} on port {node.server_port}: HTTP/1.0 503 Service Unavailable\n"
    assert (result.returncode, result.stdout) == ((1, said) if failing else (0, ""))


def test_a_closed_port_is_named(shell, node):
    probe = ray(serving_worker(node))["readinessProbe"]["exec"]
    node.shutdown()
    node.server_close()
    result = shell.run(probe)
    assert result.returncode == 1
    assert f"on port {node.server_port}: no answer" in result.stdout


def test_with_a_proxy_only_on_the_head_a_worker_is_ready_and_takes_no_traffic(shell, node):
    node.failing = {"/-/healthz"}
    pod, usual = serving_worker(node, head_only_proxy=True), serving_worker(node)
    assert shell.run(ray(pod)["readinessProbe"]["exec"]).returncode == 0
    assert pod["metadata"]["labels"] == {**usual["metadata"]["labels"], "ray.io/serve": "false"}
