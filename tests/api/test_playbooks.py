"""The role and its playbooks, run by ansible-playbook. A run costs seconds, so each checks several things."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.accounts import Account
from tests.support.ansible_core import ansible_bin
from tests.support.audit import Audit
from tests.support.kube import Kube
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner, Result
from tests.support.playbooks import PROJECT_ROOT, PlaybookRunner
from tests.support.ray import cluster_pods, head_pod, names, worker_pods

pytestmark = pytest.mark.usefixtures("kubelet")

ROLE = PROJECT_ROOT / "roles/raycluster"
IMAGE = "rayproject/ray:test"


def documented_variables() -> set[str]:
    entry_points = yaml.safe_load((ROLE / "meta/argument_specs.yml").read_text())["argument_specs"]
    return {name for entry_point in entry_points.values() for name in entry_point["options"]}


def survey(**answers: str) -> dict[str, str]:
    """Variables as AWX gives them: all text, and empty where there was no answer. No survey asks for a digest."""
    unanswered = dict.fromkeys(documented_variables() - {"raycluster_approved_plan"}, "")
    return unanswered | {f"raycluster_{name}": text for name, text in answers.items()}


def role_task(entry_point: str, **variables: object) -> dict[str, object]:
    return {
        "ansible.builtin.import_role": {"name": "rayops.k8s.raycluster", "tasks_from": entry_point},
        "vars": {f"raycluster_{name}": value for name, value in variables.items()},
    }


def stored_spec(run: ModuleRunner) -> Result:
    (cluster,) = run("ray_cluster_info")["clusters"]
    return cluster["spec"]


def test_every_variable_is_documented() -> None:
    assert set(yaml.safe_load((ROLE / "defaults/main.yml").read_text())) <= documented_variables()


def test_survey_answers_fill_the_template(playbook: PlaybookRunner, run: ModuleRunner, kube: Kube) -> None:
    answers = survey(
        name="demo",
        image=IMAGE,
        ray_version="2.60.0",
        workers="2",
        min_workers="0",
        max_workers="4",
        head_gpus="0",
        worker_cpu="1.5",
        worker_memory="2Gi",
        worker_gpus="1",
        wait="true",
        wait_timeout="60",
        wait_for_gcs="false",
    )

    result = playbook("deploy_raycluster", **answers)

    assert "port-forward service/demo-head-svc" in result.output
    assert "no effect" not in result.output
    spec = stored_spec(run)
    assert (spec["rayVersion"], spec["authOptions"]) == ("2.60.0", {"mode": "token"})
    assert [spec["workerGroupSpecs"][0][field] for field in ("replicas", "minReplicas", "maxReplicas")] == [2, 0, 4]
    assert head_pod(kube)["spec"]["containers"][0]["resources"]["limits"] == {"memory": "3Gi"}
    worker = worker_pods(kube)[0]["spec"]
    assert worker["containers"][0]["resources"]["requests"] == {"cpu": "1500m", "memory": "2Gi", "nvidia.com/gpu": "1"}
    assert "initContainers" not in worker


def test_survey_answers_remove_named_workers(playbook: PlaybookRunner, run: ModuleRunner, kube: Kube) -> None:
    run("ray_cluster", definition=ray_cluster(groups={"workers": 4}))
    first, second, kept, fourth = names(worker_pods(kube))

    playbook("scale_raycluster", **survey(name="demo", workers_to_delete=f"{first}, {second}\n{fourth}\n", force="yes"))

    assert names(worker_pods(kube)) == [kept]


def test_a_redeploy_without_a_count_keeps_a_scale_to_zero(playbook: PlaybookRunner, kube: Kube) -> None:
    deploy = role_task("main", name="demo", image=IMAGE, workers=None)
    scale = role_task("scale", name="demo", replicas=0, force=True)

    result = playbook([deploy, scale, deploy, role_task("main", name="demo")])

    assert "workers 1/1 Ready" in result.output
    assert result.changed == 2
    assert names(cluster_pods(kube)) == names([head_pod(kube)])


def test_variables_win_over_module_defaults_and_unused_ones_draw_a_warning(playbook, run, kube) -> None:
    manifest = ray_cluster(groups={"workers": 1})
    manifest["metadata"]["labels"] = {"left-out": "{{ omit }}"}
    deploy = role_task("main", definition=manifest, replicas=2, wait_for_gcs=False, cluster_domain="{{ omit }}")
    deploy["vars"] |= {"raycluster_host": "https://127.0.0.1:1", "raycluster_group": "{{ '' }}"}
    defaults = {
        "rayops.k8s.ray_cluster": {"wait_for_gcs": True, "inject_probes": "{{ 1 > 2 }}", "login_shell": "{{ omit }}"},
        "group/rayops.k8s.ray": "{{ {'change_cause': 'from the group'} }}",
    }
    scale = role_task("scale", name="demo", workers=3, image="{{ not_defined }}")

    output = " ".join(playbook([{"block": [deploy], "module_defaults": defaults}, scale]).output.split())

    assert "raycluster_host, raycluster_replicas have no effect on a deploy." in output
    assert "raycluster_image, raycluster_workers have no effect on a scale." in output
    (worker,) = worker_pods(kube)
    assert "initContainers" not in worker["spec"]
    assert "readinessProbe" not in worker["spec"]["containers"][0]
    assert run("ray_cluster_info")["clusters"][0]["history"][0]["cause"] == "from the group"
    assert "left-out" not in str(run("ray_cluster_info")["clusters"])


def test_check_mode_previews_the_example_with_an_inventory(playbook: PlaybookRunner, audit: Audit) -> None:
    result = playbook(
        "rayops.k8s.deploy_raycluster",
        "--check",
        "--diff",
        "--inventory=localhost,",
        raycluster_src="examples/raycluster.yaml",
    )

    assert result.changed == 1
    assert "example-head-svc" in result.output
    assert "port-forward" not in result.output
    assert audit.writes() == []


def test_check_mode_previews_the_later_steps(playbook: PlaybookRunner, run: ModuleRunner, audit: Audit) -> None:
    run("ray_cluster", definition=ray_cluster())
    mark = audit.mark()
    steps = [role_task(step, definition=ray_cluster(), replicas=3) for step in ("scale", "status")]
    steps.append(role_task("teardown", definition=ray_cluster()))

    assert playbook(steps, "--check").changed == 2

    assert audit.writes(since=mark) == []


def test_every_step_takes_the_cluster_from_a_manifest_in_the_current_directory(
    editor: Account, kube: Kube, tmp_path: Path
) -> None:
    manifest = ray_cluster("from-file")
    manifest["metadata"] |= {"namespace": kube.namespace, "annotations": {"note": "{{ not_for_ansible }}"}}
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"key": "private"}}
    listed = {"apiVersion": "v1", "kind": "List", "items": [manifest]}
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all([settings, None, listed]))
    # Only the manifest knows the namespace, and only the variables know the credentials.
    kubeconfig = yaml.safe_load(Path(editor.kubeconfig).read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = "elsewhere"
    context = kubeconfig.pop("current-context")
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    variables = f"raycluster_src=cluster.yaml raycluster_kubeconfig={tmp_path}/kubeconfig raycluster_context={context}"
    steps = ["deploy_raycluster", "scale_raycluster", "raycluster_status", "teardown_raycluster"]
    paths = [PROJECT_ROOT / f"playbooks/{step}.yml" for step in steps]

    process = subprocess.run(
        [ansible_bin() / "ansible-playbook", *paths, "-e", variables, "-e", "raycluster_wait_for=Ready"],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )

    output = process.stdout + process.stderr
    assert process.returncode == 0, output
    assert f"{kube.namespace}/from-file: ready, 1 of 1 workers ready" in output
    assert "settings" in output.rpartition("Show what was left in place")[2]
    assert "private" not in output
    assert cluster_pods(kube, "from-file") == []


def test_status_without_a_name_lists_every_cluster(playbook: PlaybookRunner, run: ModuleRunner, kube: Kube) -> None:
    for name in ("one", "two"):
        run("ray_cluster", definition=ray_cluster(name))

    result = playbook("raycluster_status", **survey())

    assert result.changed == 0
    for name in ("one", "two"):
        assert f"{kube.namespace}/{name}: ready, 1 of 1 workers ready" in result.output
        assert f"Pod {names(worker_pods(kube, name))[0]}: workers, Running, ready" in result.output


def test_mistakes_are_refused_before_any_write(playbook: PlaybookRunner, audit: Audit) -> None:
    mistakes = [
        (role_task("main"), "Give a manifest"),
        (role_task("main", name="demo", workers=3), "only to the second form: raycluster_workers"),
        (role_task("main", definition=ray_cluster(), image=IMAGE, workers=3), "second form: raycluster_workers."),
        (role_task("main", name="demo", image=IMAGE, workers="two"), "workerGroupSpecs[0].replicas"),
        (role_task("main", name="demo\nnamespace: other", image=IMAGE), "is not valid"),
        (role_task("scale", replicas=1), "Name the cluster"),
        (role_task("status", wait_for="Ready"), "Name the cluster"),
        (role_task("teardown", src="missing.yaml"), "there is no file missing.yaml"),
        (role_task("teardown", definition=[ray_cluster("one"), ray_cluster("two")]), "must hold one RayCluster"),
    ]
    report = {"ansible.builtin.debug": {"msg": "refused: {{ ansible_failed_result.msg | replace('\n', ' ') }}"}}

    result = playbook([{"block": [task], "rescue": [report]} for task, _ in mistakes])

    refusals = [line for line in result.output.splitlines() if '"msg": "refused: ' in line]
    for refusal, (_, expected) in zip(refusals, mistakes, strict=True):
        assert expected in refusal
    assert audit.writes() == []


@pytest.mark.slow
@pytest.mark.usefixtures("ray")
def test_suspend_resume_and_logs(playbook: PlaybookRunner, run: ModuleRunner, kube: Kube, tmp_path: Path) -> None:
    run("ray_cluster", definition=ray_cluster(groups={"a": 1, "b": 1}))
    assert playbook("suspend_raycluster", **survey(name="demo", group="a")).changed == 1
    assert len(worker_pods(kube)) == 1
    playbook("suspend_raycluster", raycluster_name="demo")
    assert cluster_pods(kube) == []
    playbook("resume_raycluster", raycluster_name="demo")
    assert len(cluster_pods(kube)) == 2

    output = playbook("collect_raycluster_logs", raycluster_name="demo", raycluster_dest=tmp_path).output
    (archive,) = tmp_path.glob("*.tar.gz")
    assert str(archive) in output
