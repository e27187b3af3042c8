"""What docs/monitoring.md shows, taken from that page: a real Prometheus, and the Role for those who submit jobs."""

import base64
import json
import re
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest
import yaml

from tests.sandbox import tools
from tests.support.clusters import is_ready, names, pods
from tests.support.manifests import ray_cluster
from tests.support.playbooks import PROJECT_ROOT
from tests.support.waiting import eventually

pytestmark = pytest.mark.extended

RBAC = "rbac.authorization.k8s.io"
START = "until [ -e /tmp/copied ]; do sleep 1; done; cd /tmp; exec ./prometheus --config.file=/etc/scrape/config"


def example(first_key):
    page = (PROJECT_ROOT / "docs/monitoring.md").read_text()
    return re.search(rf"(?s)```yaml\n({first_key}:.*?)```", page)[1]


def grant(kube, role, account):
    kube.create(role)
    kube.kubectl("create", "serviceaccount", account)
    kube.kubectl(
        "create",
        "rolebinding",
        account,
        f"--role={role['metadata']['name']}",
        f"--serviceaccount={kube.namespace}:{account}",
    )


def start_prometheus(kube, image):
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    grant(kube, {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": "scrape"}, "rules": [rule]}, "scrape")
    config = "global: {scrape_interval: 5s}\n" + example("scrape_configs").replace("[ml]", f"[{kube.namespace}]")
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "scrape"}, "data": {"config": config}})
    mounts = [{"name": "config", "mountPath": "/etc/scrape"}, {"name": "token", "mountPath": "/etc/ray/demo"}]
    spec = {
        "serviceAccountName": "scrape",
        "terminationGracePeriodSeconds": 1,
        "containers": [{"name": "main", "image": image, "command": ["sh", "-c", START], "volumeMounts": mounts}],
        "volumes": [
            {"name": "config", "configMap": {"name": "scrape"}},
            {"name": "token", "secret": {"secretName": "demo"}},
        ],
    }
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "prometheus"}, "spec": spec})
    eventually(lambda: is_ready(kube.get("pods", "prometheus")), timeout=120)
    kube.kubectl("cp", str(tools.prometheus_bin() / "prometheus"), "prometheus:/tmp/prometheus", timeout=300)
    kube.exec("prometheus", "touch", "/tmp/copied")


@contextmanager
def forwarded(kubectl, target, port):
    """Yields a function that sends JSON to that port and returns the answer."""
    argv = [*kubectl, "port-forward", "--address=127.0.0.1", target, f":{port}"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]

            def ask(path, body=None, **headers):
                headers["Content-Type"] = "application/json"
                request = urllib.request.Request(f"http://{address}{path}", body and json.dumps(body).encode(), headers)
                with urllib.request.urlopen(request, timeout=60) as answer:
                    return json.load(answer)

            yield ask
        finally:
            process.terminate()


def test_prometheus_scrapes_every_pod_and_the_role_submits_a_job(run, server, kube, editor):
    run("ray_cluster", definition=ray_cluster(image=server.image), wait_timeout=300)
    start_prometheus(kube, server.image)
    grant(kube, yaml.safe_load(example("apiVersion")), "scientist")
    as_editor = [tools.control_plane_bin() / "kubectl", f"--kubeconfig={editor.kubeconfig}"]
    as_scientist = [*as_editor, f"--token={kube.kubectl('create', 'token', 'scientist').strip()}"]

    secret = subprocess.check_output(
        [*as_scientist, "get", "secret", "demo", "-ojsonpath={.data.auth_token}"], timeout=60
    )
    login = {"Authorization": f"Bearer {base64.b64decode(secret).decode()}"}
    with forwarded(as_scientist, "service/demo-head-svc", 8265) as dashboard:
        job = dashboard("/api/jobs/", {"entrypoint": "true"}, **login)["submission_id"]
        eventually(lambda: dashboard(f"/api/jobs/{job}", **login)["status"] == "SUCCEEDED", timeout=120)
    deletion = [*as_scientist, "delete", "pod", names(pods(kube))[1]]
    assert "cannot delete" in subprocess.run(deletion, capture_output=True, text=True, timeout=60, check=False).stderr

    eventually(lambda: "Server is ready" in kube.logs("prometheus"))
    with forwarded(as_editor, "pod/prometheus", 9090) as prometheus:

        def scraped():
            series = prometheus("/api/v1/query?query=ray_node_cpu_count")["data"]["result"]
            return {(one["metric"]["pod"], one["metric"]["ray_io_node_type"]) for one in series}

        eventually(lambda: scraped() == set(zip(names(pods(kube)), ("head", "worker"), strict=True)), timeout=120)
