"""The engine runs in Ansible's own process where it can. A task's keywords hold there as they do for a module."""

import getpass
import json
import re
import shutil
import signal
import threading

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.parallel import MAX_PARALLEL
from tests.support.ansible_core import VENV_BIN
from tests.support.clusters import names, pods
from tests.support.commands import run_in
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.playbooks import is_any_alive
from tests.support.ssh import ssh_host
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("kubelet")

WAITING = "workers 0/1 Ready"


def deploy(name="demo", **options):
    return {"rayops.k8s.ray_cluster": {"definition": ray_cluster(name), **options}}


def test_a_delegated_task_has_the_control_nodes_files_and_the_other_hosts_login(playbook, ray, kube, editor, tmp_path):
    home, code = tmp_path / "home", tmp_path / "code"
    for folder in (home / ".kube", code):
        folder.mkdir(parents=True)
    shutil.copy(editor.kubeconfig, home / ".kube/config")
    (code / "train.py").write_text("print(1)")
    (tmp_path / "job.json").write_text(json.dumps(ray_job(rayClusterSpec=ray_cluster()["spec"])))
    ray.on_submit = lambda job: job.finish("done\n")
    task = {"rayops.k8s.ray_job": {"src": tmp_path / "job.json", "working_dir": code}, "delegate_to": "bastion"}

    with ssh_host(home) as bastion:
        (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": {"bastion": bastion}}}))
        result = playbook([task], f"-i{tmp_path}/hosts.json", env={"KUBECONFIG": str(tmp_path / "none")})

    assert "changed: [localhost -> bastion" in result.output
    assert ray.job().files == {"train.py": "print(1)"}
    assert list((home / "tmp").iterdir()) == []


def test_an_async_task_goes_on_beside_the_play(playbook, kube, kubelet, tmp_path):
    kubelet.start_pods = False
    start = deploy() | {"async": 120, "poll": 0, "register": "started"}
    end = {"ansible.builtin.async_status": {"jid": "{{ started.ansible_job_id }}"}, "register": "ended"}
    end |= {"until": "ended is finished", "retries": 120, "delay": 1}
    show = {"ansible.builtin.debug": {"msg": "state {{ ended.cluster.status.state }}"}}

    running = playbook.start([start, end, show], env={"ANSIBLE_ASYNC_DIR": str(tmp_path)})
    eventually(lambda: "RETRYING" in running.output and pods(kube))
    kubelet.start_pods = True

    assert "state ready" in running.wait().output


def test_an_async_step_of_a_role_has_the_vaults_file_and_the_playbooks_folder(playbook, ray, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text("print(1)")
    manifest = ray_job(rayClusterSpec=ray_cluster()["spec"], runtimeEnvYAML="working_dir: code")
    (tmp_path / "job.yaml").write_text(json.dumps(manifest), encoding="utf-16")
    (tmp_path / "password").write_text("open")
    run_in(tmp_path, "ansible-vault", "encrypt", "--vault-password-file=password", "job.yaml")
    step = {"step": "rayjob.main", "title": "a job", "module": "rayops.k8s.ray_job", "from_variables": "all"}
    tasks = [{"rayops.k8s.role_step": step, "async": 120, "poll": 1}]
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    ray.on_submit = lambda job: job.finish("done\n")
    env = {"ANSIBLE_ASYNC_DIR": str(tmp_path), "ANSIBLE_REMOTE_TMP": str(tmp_path / "remote")}

    playbook(tmp_path / "play.yml", f"--vault-password-file={tmp_path}/password", env=env, rayjob_src="job.yaml")

    assert ray.job().files == {"train.py": "print(1)"}
    eventually(lambda: not list((tmp_path / "remote").rglob("src")))


def test_a_role_under_become_gets_a_copy_of_src_that_does_not_stay(playbook, kube, editor, tmp_path):
    (tmp_path / "cluster.json").write_text(json.dumps(ray_cluster()))
    # Ansible runs no sudo for the same user, but the module still gets a process of its own.
    role = {"ansible.builtin.import_role": {"name": "rayops.k8s.raycluster"}}
    role |= {"become": True, "become_user": getpass.getuser()}
    variables = {"raycluster_src": tmp_path / "cluster.json", "raycluster_kubeconfig": editor.kubeconfig}

    output = playbook([role], "-vvv", env={"ANSIBLE_REMOTE_TMP": str(tmp_path / "remote")}, **variables).output

    assert re.search(r"PUT \S+ TO \S+/src\n", output)
    assert len(pods(kube)) == 2
    assert list((tmp_path / "remote").iterdir()) == []


def test_search_path_takes_the_place_of_the_playbooks_folder(playbook, ray, tmp_path):
    (tmp_path / "elsewhere/code").mkdir(parents=True)
    (tmp_path / "elsewhere/code/train.py").write_text("print(1)")
    manifest = ray_job(rayClusterSpec=ray_cluster()["spec"], runtimeEnvYAML="working_dir: code")
    ray.on_submit = lambda job: job.finish("done\n")

    playbook("run_rayjob", rayjob_definition=manifest, rayjob_search_path=tmp_path / "elsewhere")

    assert ray.job().files == {"train.py": "print(1)"}


def test_environment_holds_for_its_own_task_and_item(playbook, kube, server, editor, account, audit):
    other = account("edit")
    token = {"K8S_AUTH_HOST": server.url, "K8S_AUTH_SSL_CA_CERT": server.ca_file, "K8S_AUTH_API_KEY": other.token}
    task = deploy("{{ item.name }}", namespace=kube.namespace) | {"environment": "{{ item.environment }}"}
    task["loop"] = [{"name": "first", "environment": token}, {"name": "second", "environment": {}}]

    playbook([{"block": [task], "environment": {"KUBECONFIG": editor.kubeconfig}}], env={"KUBECONFIG": "/no/file"})

    records = [write for write in audit.writes() if write.resource == "configmaps"]
    assert {(write.name, write.user) for write in records} == {
        ("first-raycluster", other.user),
        ("second-raycluster", editor.user),
    }


def test_no_log_hides_the_progress_the_diff_and_the_warnings(playbook, kube, kubelet):
    kubelet.start_pods = False
    tasks = [deploy(name, wait_timeout=4) | {"ignore_errors": True} for name in ("shown", "unspoken")]
    # An unknown field draws a warning that names it.
    tasks[1]["rayops.k8s.ray_cluster"]["definition"]["spec"]["headGroupSpec"]["template"]["spec"]["unspoken"] = 1
    tasks[1]["no_log"] = True

    output = playbook(tasks, "--diff", "-vvv").output

    assert len(pods(kube, cluster="unspoken")) == 2
    assert re.search(f"shown: .*{WAITING}", output)
    # From 2.19, Ansible itself prints the message of any task that fails.
    assert [line for line in output.splitlines() if "unspoken" in line and not line.startswith("[ERROR]")] == []


def test_a_timeout_ends_the_task(playbook, kube, kubelet, proxy, through):
    """The time runs out in a request, where an error could pass for a failure of the network."""
    proxy.stall_seconds = 60
    proxy.choose = lambda call: "stall" if call.method == "GET" and "/pods" in call.path else None
    stalled = deploy("stalled", **through) | {"timeout": 2, "ignore_errors": True}
    kubelet.start_pods = False
    waiting = deploy() | {"timeout": 4, "ignore_errors": True}

    output = playbook([stalled, waiting]).output

    assert set(re.findall(r"(?:Timed out after |time frame \()(\d+)", output)) == {"2", "4"}
    assert pods(kube, cluster="stalled") == []


def test_progress_names_the_namespace_and_the_host_of_several(playbook, kube, kubelet, tmp_path):
    kubelet.start_pods = False
    play = {"hosts": "all", "connection": "local", "gather_facts": False, "tasks": [deploy("{{ inventory_hostname }}")]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))

    running = playbook.start(tmp_path / "play.yml", "-ione,two")
    for host in ("one", "two"):
        line = rf"(?m)^\[{host}\] {kube.namespace}/{host}: .*{WAITING}"
        eventually(lambda line=line: re.search(line, running.output))
    kubelet.start_pods = True

    assert running.wait().changed == 2


def test_a_json_callbacks_output_stays_valid(playbook, kube, kubelet, tmp_path):
    # A stock image has no such callback.
    playbook.programs = VENV_BIN
    kubelet.start_pods = False
    as_json = {"ANSIBLE_STDOUT_CALLBACK": "ansible.posix.json"}

    running = playbook.start([deploy()], env=as_json, stdout=tmp_path / "report")
    eventually(lambda: re.search(rf"(?m)^{kube.namespace}/demo: .*{WAITING}", running.output))
    kubelet.start_pods = True
    running.wait()

    assert json.loads((tmp_path / "report").read_text())["stats"]["localhost"]["changed"] == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_playbook_that_is_killed_stops_writing(playbook, kube, kubelet, audit, how):
    kubelet.start_pods = False
    running = playbook.start([deploy()], check_rc=False)
    eventually(lambda: WAITING in running.output)

    groups = running.signal_only_the_parent(how)
    mark = audit.mark()
    kube.delete("pods", names(pods(kube, "workers"))[0], grace=0)

    eventually(lambda: not is_any_alive(groups))
    assert audit.writes(since=mark) == []


def test_a_playbook_that_is_killed_in_a_pass_makes_no_more_pods(playbook, kube, proxy, through):
    creating, killed = threading.Event(), threading.Event()

    def hold_creates(call):
        if call.creates_pod:
            creating.set()
            killed.wait(60)

    proxy.choose = hold_creates
    running = playbook.start([deploy(definition=ray_cluster(groups={"workers": 100}), **through)], check_rc=False)
    eventually(creating.is_set)

    groups = running.signal_only_the_parent(signal.SIGKILL)
    killed.set()

    eventually(lambda: not is_any_alive(groups))
    assert 0 < len(pods(kube)) <= MAX_PARALLEL
