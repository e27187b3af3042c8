"""Other tests trust these fixtures to show what happened. An audit that saw nothing would pass them all."""

import subprocess
import sys

import pytest

from tests.sandbox.api import Api, ApiError
from tests.support import pod_status
from tests.support.playbooks import PROJECT_ROOT
from tests.support.waiting import eventually

AS_THE_COLLECTION = {"User-Agent": "rayops.k8s/test"}


def pod_named(name):
    spec = {"initContainers": [{"name": "init", "image": "x"}], "containers": [{"name": "ray", "image": "x"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def phase(kube, name):
    return kube.get("pods", name)["status"]["phase"]


def test_audit_tells_writes_from_reads_dry_runs_and_other_clients(server, kube, editor, audit):
    client, pods = Api(server.url, server.ca_file, editor.token), kube.path("pods")
    client.request("POST", pods, pod_named("before-the-mark"), AS_THE_COLLECTION)
    mark = audit.mark()

    kube.create(pod_named("by-somebody-else"))
    client.request("POST", f"{pods}?dryRun=All", pod_named("dry"), AS_THE_COLLECTION)
    client.request("POST", pods, pod_named("real"), AS_THE_COLLECTION)
    client.request("DELETE", f"{pods}/real", {"dryRun": ["All"]}, AS_THE_COLLECTION)
    client.request("GET", f"{pods}?watch=1&timeoutSeconds=1&labelSelector=a", None, AS_THE_COLLECTION)

    assert [request.verb for request in audit.requests(since=mark)] == ["create", "create", "delete", "watch"]
    assert [(write.name, write.code, write.user) for write in audit.writes(since=mark)] == [("real", 201, editor.user)]


def test_an_account_has_only_its_role(server, kube, account):
    viewer = Api(server.url, server.ca_file, account("view").token)

    assert viewer.request("GET", kube.path("pods"))["items"] == []
    with pytest.raises(ApiError, match="403"):
        viewer.request("POST", kube.path("pods"), pod_named("refused"))


def test_kubelet_starts_pods_and_can_hold_deletions(kube, kubelet):
    kubelet.finish_deletions = False
    kube.create(pod_named("held"))
    eventually(lambda: phase(kube, "held") == "Running")
    kube.delete("pods", "held")
    kube.create(pod_named("later"))
    eventually(lambda: phase(kube, "later") == "Running")
    assert "deletionTimestamp" in kube.get("pods", "held")["metadata"]

    kubelet.finish_deletions = True
    eventually(lambda: kube.get("pods", "held") is None)


@pytest.mark.parametrize(
    ("build", "arguments", "expected"),
    [
        (pod_status.unready, [], "Running"),
        (pod_status.waiting, ["ImagePullBackOff", "no such image"], "Pending"),
        (pod_status.waiting, ["CrashLoopBackOff", "back-off"], "Running"),
        (pod_status.failed, ["Evicted"], "Failed"),
        (pod_status.terminated, [137, "OOMKilled"], "Running"),
    ],
)
def test_the_api_server_accepts_each_status(kube, kubelet, build, arguments, expected):
    pod = kube.create(pod_named("pod"))

    kubelet.set_status("pod", build(pod, *arguments))

    assert phase(kube, "pod") == expected
    assert not kube.get("pods", "pod")["status"]["containerStatuses"][0]["ready"]


def test_logs_of_a_stand_in_pod_fail_without_a_connection(kube, kubelet):
    kube.create(pod_named("pod"))
    eventually(lambda: phase(kube, "pod") == "Running")

    with pytest.raises(ApiError, match="the-sandbox-has-no-nodes"):
        kube.logs("pod", "ray")


@pytest.mark.extended
def test_objects_and_the_kubelet_outlast_a_restart_of_the_api_server(server, kube, kubelet):
    kube.create(pod_named("before"))

    server.restart_api_server()

    kube.create(pod_named("after"))
    eventually(lambda: phase(kube, "before") == phase(kube, "after") == "Running")


@pytest.mark.extended
def test_a_control_plane_dies_with_its_parent(tmp_path):
    script = (
        "import os; from tests.sandbox import control_plane\n"
        "with control_plane() as server: print(server.url, flush=True); os.kill(os.getpid(), 9)"
    )
    command = ["env", f"TMPDIR={tmp_path}", sys.executable, "-c", script]
    parent = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=300, check=False)
    assert parent.returncode == -9, parent.stderr
    port = parent.stdout.strip().rpartition(":")[2]

    eventually(lambda: f"--secure-port={port}" not in subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True))


def test_playbook_counts_changes_and_passes_variables(playbook):
    result = playbook([{"ansible.builtin.debug": {"msg": "{{ word }}"}, "changed_when": True}], word="hello")

    assert (result.rc, result.changed) == (0, 1)
    assert "hello" in result.output


def test_killing_a_playbook_also_ends_its_module(playbook, tmp_path):
    pid_file = tmp_path / "pid"
    running = playbook.start([{"ansible.builtin.shell": f"echo $$ > {pid_file}; exec sleep 300"}])
    pid = eventually(lambda: pid_file.exists() and pid_file.read_text().strip())

    running.kill()

    assert running.wait().rc < 0
    eventually(lambda: "sleep" not in subprocess.getoutput(f"ps -o args= -p {pid} | grep -v defunct"))
