"""What extensions/awx defines, held against the roles, the real awx.awx modules and ansible-builder."""

import ast
import json
import re
import shutil
import subprocess
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ansible_collections.rayops.k8s.plugins.plugin_utils._action import task_of
from tests.support.ansible_core import ansible_bin
from tests.support.awx import AWX_FOLDER, JOB_TEMPLATES, filled_survey, refusals, run_job
from tests.support.manifests import ray_cluster
from tests.support.playbooks import PROJECT_ROOT, VENV_BIN

NAME = "Ray on Kubernetes"
SURVEY_TYPES = {"text", "textarea", "password", "multiplechoice", "multiselect", "integer", "float"}
SETTINGS = {
    "awx_project_url": "https://example.org/ray.git",
    "awx_image": "ray-ee:1",
    "awx_credential": "editor",
    "awx_namespaces": ["ml", "serving"],
    "awx_webhook_url": "https://example.org/hook",
    "awx_approvers": "leads",
    "awx_ask_variables": "true",
    "awx_canary": {"steps": [5], "pause": False},
}
#: In place of the loader's lookups.
IN_AWX = {
    "_awx_credentials": [{"id": 1, "name": "editor"}, {"id": 2, "name": "viewer"}],
    "_awx_teams": [{"name": "leads"}],
}
TYPED_ANSWERS = {
    "raycluster_workers": 2,
    "raycluster_keeper": True,
    "raycluster_definition": ray_cluster(suspend=False),
    "raycluster_name": "007",
    "raycluster_namespace": None,
    "raycluster_image": "",
    "raycluster_pod_disruption_budget": {"max_unavailable": 1},
}
DRIFT_CHECKS = [
    {"name": "hourly", "answers": {"raycluster_name": "demo", "raycluster_namespace": "ml"}},
    {"name": "daily", "answers": {"raycluster_src": "a.yaml"}, "credential": "viewer", "rrule": "RRULE:FREQ=DAILY"},
    {"name": "folder", "answers": {"ray_src": "manifests", "ray_set": "ml"}},
    {"name": "typed", "answers": TYPED_ANSWERS},
]


def load(path):
    return yaml.safe_load(path.read_text())


def as_argument_spec(options):
    keys = ("type", "elements", "choices", "required")
    return {
        name: {key: option[key] for key in keys if key in option}
        | ({"options": as_argument_spec(option["suboptions"])} if "suboptions" in option else {})
        for name, option in options.items()
    }


def module_options(collection, name):
    """The documented options of an installed module."""
    source = Path(find_spec(f"ansible_collections.{collection}.plugins.modules.{name}").origin).read_text()
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    text = next(node.value.value for node in assignments if node.targets[0].id == "DOCUMENTATION")
    return as_argument_spec(yaml.safe_load(text)["options"])


def accepted_variables(template):
    (play,) = load(PROJECT_ROOT / template["playbook"])
    task = play["tasks"][0].get("block", play["tasks"])[0]
    if "rayops.k8s.ray_crd" in task:
        return {f"ray_crd_{name}": option for name, option in module_options("rayops.k8s", "ray_crd").items()}
    if "rayops.k8s.ray_status_info" in task:
        read = "".join(
            (PROJECT_ROOT / path).read_text() for path in (template["playbook"], "playbooks/vars/status.yml")
        )
        return {name: {"type": "str"} for name in re.findall(r"\b(ray_\w+) \| default", read)}
    if step := task.get("rayops.k8s.role_step"):
        # An empty answer is left out, and the module checks the others.
        return {
            f"ray_{name}": {"type": "raw"}
            for name in task_of("ray_apply").arguments
            if name not in step.get("except_for", ())
        }
    role = task["ansible.builtin.import_role"]
    specs = load(PROJECT_ROOT / "roles" / role["name"].removeprefix("rayops.k8s.") / "meta/argument_specs.yml")
    return as_argument_spec(specs["argument_specs"][role.get("tasks_from", "main")]["options"])


def run_loader(settings, folder):
    """With no AWX to call, Ansible prints each awx.awx call instead."""
    project = shutil.copytree(AWX_FOLDER, folder / "project")
    (play,) = load(project / "configure.yml")
    for task in play["tasks"]:
        for module in [key for key in task if key.startswith("awx.awx.")]:
            task["ansible.builtin.debug"] = {"msg": [module.removeprefix("awx.awx."), task.pop(module)]}
    (project / "configure.yml").write_text(yaml.safe_dump([play]))
    return run_job(ansible_bin(), folder, project, "configure.yml", yaml.safe_dump(settings | IN_AWX), {})


def calls_with(settings, folder):
    """Each awx.awx call of configure.yml with its final arguments."""
    job = run_loader(settings, folder)
    assert job.successful, job.output
    results = [event["event_data"]["res"] for event in job.events if event["event"].endswith("_on_ok")]
    return [result["msg"] for result in results if isinstance(result.get("msg"), list)]


@pytest.fixture(scope="module")
def loader_calls(tmp_path_factory):
    return calls_with({**SETTINGS, "awx_drift_checks": DRIFT_CHECKS}, tmp_path_factory.mktemp("loader"))


def calls_of(loader_calls, module):
    return [arguments for name, arguments in loader_calls if name == module]


def test_every_playbook_has_a_job_template_and_is_listed_by_awx():
    files = sorted((PROJECT_ROOT / "playbooks").glob("*.yml"))
    playbooks = [path for path in files if path.name != "ray.yml"]
    assert playbooks == sorted(PROJECT_ROOT / template["playbook"] for template in JOB_TEMPLATES.values())
    listed = re.compile(r"^[ -]*(hosts|include|import_playbook):", re.MULTILINE)
    candidates = files + sorted(AWX_FOLDER.glob("*.yml"))
    assert [path for path in candidates if listed.search(path.read_text())] == [
        *playbooks,
        AWX_FOLDER / "configure.yml",
    ]


@pytest.mark.parametrize("template", JOB_TEMPLATES.values(), ids=JOB_TEMPLATES)
def test_a_survey_is_valid_and_fits_the_argument_spec(template):
    validator = ArgumentSpecValidator(accepted_variables(template))
    variables = [question["variable"] for question in template["survey"]]
    assert len(set(variables)) == len(variables)
    for question in template["survey"]:
        assert question["type"] in SURVEY_TYPES
        assert isinstance(question["question_name"], str)
        assert isinstance(question["required"], bool)
        if "choices" in question:
            assert question["default"] in question["choices"]
        for answer in question.get("choices", ["", "1"]):
            assert isinstance(answer, str)
            assert validator.validate({question["variable"]: answer}).error_messages == []


def test_the_loader_gives_the_awx_modules_only_what_they_take(loader_calls):
    pytest.importorskip("ansible_collections.awx.awx", reason="Releases of ansible after 13 do not ship awx.awx")
    modules = ["credential_type", "execution_environment", "project", "inventory", "notification_template"]
    modules += [
        "job_template",
        "workflow_job_template",
        "workflow_job_template_node",
        "role",
        "inventory_source",
        "schedule",
    ]
    assert list(dict.fromkeys(name for name, _ in loader_calls)) == modules
    for name, arguments in loader_calls:
        assert ArgumentSpecValidator(module_options("awx.awx", name)).validate(arguments).error_messages == [], name


def test_the_loader_passes_on_every_definition_unchanged(loader_calls):
    assert calls_of(loader_calls, "credential_type") == [load(AWX_FOLDER / "credential_type.yml")]
    for call, (name, template) in zip(calls_of(loader_calls, "job_template")[:-3], JOB_TEMPLATES.items(), strict=True):
        assert (call["playbook"], call["survey_spec"]["spec"]) == (template["playbook"], template["survey"])
        assert call.get("extra_vars") == template.get("extra_vars")
        assert call.get("credentials") == (None if name == "install_ray_crd" else ["editor"])
        launch = ("check", False) if name.endswith("_drift") else ("run", True)
        assert (call["job_type"], call["ask_job_type_on_launch"]) == launch
        assert call["ask_variables_on_launch"] is (name != "install_ray_crd")
        assert (call["execution_environment"], call["notification_templates_error"]) == (NAME, [NAME])


def test_the_loader_schedules_drift_checks(loader_calls):
    hourly, daily, folder, _ = calls_of(loader_calls, "schedule")
    assert folder["unified_job_template"] == JOB_TEMPLATES["check_ray_drift"]["name"]
    template = JOB_TEMPLATES["check_raycluster_drift"]
    assert hourly["unified_job_template"] == template["name"]
    assert filled_survey(template, hourly["extra_data"])["raycluster_name"] == "demo"
    assert "FREQ=HOURLY" in hourly["rrule"]
    assert (daily["rrule"], daily["credentials"]) == ("RRULE:FREQ=DAILY", ["viewer"])


def test_the_loader_turns_values_into_answers_that_awx_takes(loader_calls):
    schedule = calls_of(loader_calls, "schedule")[-1]
    template = next(call for call in calls_of(loader_calls, "job_template") if call["job_type"] == "check")
    assert set(refusals(template, TYPED_ANSWERS)) == {
        f"raycluster_{name}" for name in ("workers", "keeper", "definition", "namespace")
    }

    answers = schedule["extra_data"]

    assert refusals(template, answers) == []
    assert answers | {"raycluster_definition": json.loads(answers["raycluster_definition"])} == {
        "raycluster_workers": "2",
        "raycluster_keeper": "true",
        "raycluster_definition": TYPED_ANSWERS["raycluster_definition"],
        "raycluster_name": "007",
        "raycluster_pod_disruption_budget": {"max_unavailable": 1},
    }


def nodes_of(loader_calls, workflow):
    """By identifier. AWX has to have a node before another can lead to it."""
    nodes = {}
    for node in calls_of(loader_calls, "workflow_job_template_node"):
        if node["workflow_job_template"] == workflow["name"]:
            assert {*node.get("success_nodes", ()), *node.get("failure_nodes", ())} <= nodes.keys()
            assert not {"approval_node", "success_nodes"} <= node.keys()
            nodes.setdefault(node["identifier"], {}).update(node)
    return nodes


def test_a_workflow_previews_tells_the_approvers_and_then_applies(loader_calls):
    templates = {call["name"]: call for call in calls_of(loader_calls, "job_template")}
    *workflows, _ = calls_of(loader_calls, "workflow_job_template")
    may_approve, may_read = calls_of(loader_calls, "role")
    assert len(workflows) == 3
    for workflow in workflows:
        first, approval, last = nodes_of(loader_calls, workflow).values()
        assert [node.get("success_nodes") for node in (first, approval, last)] == [["approval"], ["apply"], None]
        assert "approval_node" in approval
        preview, apply = (templates[node["unified_job_template"]] for node in (first, last))
        assert [(one["job_type"], one["playbook"]) for one in (preview, apply)] == [
            ("check", apply["playbook"]),
            ("run", apply["playbook"]),
        ]
        assert (preview["notification_templates_success"], "notification_templates_success" in apply) == ([NAME], False)
        assert workflow["name"] in may_approve["workflows"]
        assert preview["name"] in may_read["job_templates"]
        assert workflow["survey_spec"]["spec"] == preview["survey_spec"]["spec"] == apply["survey_spec"]["spec"]
        # A node gives no answers of its own.
        assert not any(question["required"] for question in apply["survey_spec"]["spec"])
    assert calls_of(loader_calls, "project")[0]["scm_update_on_launch"]


def test_the_canarys_workflow_always_pauses_and_a_denial_aborts(loader_calls):
    templates = {call["name"]: call for call in calls_of(loader_calls, "job_template")}
    workflow = calls_of(loader_calls, "workflow_job_template")[-1]
    canary, approval, *ends = nodes_of(loader_calls, workflow).values()
    assert workflow["extra_vars"] == {"rayservice_canary": {"steps": [5], "pause": True}}
    assert "rayservice_canary" not in [question["variable"] for question in workflow["survey_spec"]["spec"]]
    assert canary["success_nodes"] == [approval["identifier"]]
    assert (approval["success_nodes"], approval["failure_nodes"]) == (["promote"], ["abort"])
    for node in ends:
        template = templates[node["unified_job_template"]]
        assert template["playbook"] == f"playbooks/{node['identifier']}_rayservice.yml"
        assert not any(question["required"] for question in template["survey_spec"]["spec"])


def test_what_awx_lacks_is_named_once_before_any_write(tmp_path):
    job = run_loader(
        {**SETTINGS, "awx_credential": "edtor", "awx_approvers": "led", "awx_image_credential": 2}, tmp_path
    )
    assert "AWX has no credential or team named edtor or led. Nothing was changed." in job.output
    assert (job.successful, "credential_type" in job.output) == (False, False)


def test_the_notification_of_a_preview_has_its_plan(loader_calls):
    (notification,) = calls_of(loader_calls, "notification_template")
    artifacts = {"ray_plan": {"changes": ['RayCluster "demo" is changed']}, "ray_actions": [{"verb": "create"}]}
    body = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(
        notification["messages"]["success"]["body"]
    )
    sent = json.loads(
        body.render(job={"id": 7, "name": "Preview", "artifacts": artifacts}, url="https://example.org/7")
    )
    assert (sent["changes"], sent["actions"]) == (artifacts["ray_plan"]["changes"], artifacts["ray_actions"])


def test_the_inventory_source_is_the_shipped_file(loader_calls):
    (source,) = calls_of(loader_calls, "inventory_source")
    assert load(PROJECT_ROOT / source["source_path"])["plugin"] == "rayops.k8s.ray"
    assert (source["source_vars"], source["credential"]) == ({"RAY_NAMESPACES": "ml,serving"}, "editor")
    assert source["inventory"] in [call["name"] for call in calls_of(loader_calls, "inventory")]


@pytest.mark.parametrize(
    "artifacts", [{}, {"ray_error": 'A "cause"\non two lines', "ray_actions": [{"verb": "create"}]}]
)
def test_the_notification_is_json_with_the_cause_and_no_variables(loader_calls, artifacts):
    (notification,) = calls_of(loader_calls, "notification_template")
    job = {"id": 7, "name": "Deploy", "status": "failed", "job_explanation": "Timed out", "artifacts": artifacts}
    body = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(
        notification["messages"]["error"]["body"]
    )

    assert json.loads(body.render(job=job, url="https://example.org/7")) == {
        "id": 7,
        "name": "Deploy",
        "status": "failed",
        "url": "https://example.org/7",
        "error": artifacts.get("ray_error", "Timed out"),
        "actions": artifacts.get("ray_actions", []),
    }


def test_a_project_url_is_enough_for_the_loader(tmp_path):
    calls = calls_with({"awx_project_url": SETTINGS["awx_project_url"]}, tmp_path)
    assert {name for name, _ in calls} == {"credential_type", "project", "inventory", "job_template"}
    for call in calls_of(calls, "job_template"):
        assert not {"execution_environment", "credentials", "notification_templates_error"} & call.keys()
        assert call["ask_variables_on_launch"] is False


def test_by_default_a_launch_can_give_only_what_a_survey_asks(tmp_path):
    settings = {key: SETTINGS[key] for key in ("awx_project_url", "awx_credential")}
    calls = calls_with({**settings, "awx_drift_checks": DRIFT_CHECKS[:2]}, tmp_path / "asked")
    templates = [*calls_of(calls, "job_template"), *calls_of(calls, "workflow_job_template")]
    assert [call["ask_variables_on_launch"] for call in templates] == [False] * (len(JOB_TEMPLATES) + 7)
    drift = next(call for call in templates if call.get("job_type") == "check")
    assert [refusals(drift, schedule["extra_data"]) for schedule in calls_of(calls, "schedule")] == [[], []]

    refused = run_loader({**settings, "awx_drift_checks": DRIFT_CHECKS}, tmp_path / "unasked")
    assert "gives raycluster_pod_disruption_budget, which the survey does not ask for" in refused.output
    assert (refused.successful, "credential_type" in refused.output) == (False, False)


def test_ansible_builder_finds_the_runtime_requirements(tmp_path):
    dependencies = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [line for line in dependencies if not line.startswith("ansible-core")]

    argv = ["create", "--file", AWX_FOLDER / "execution-environment.yml", "--context", tmp_path / "context"]
    subprocess.run([VENV_BIN / "ansible-builder", *argv], cwd=tmp_path, check=True, timeout=120)
    assert (tmp_path / "context/_build/requirements.txt").read_text().split() == wanted

    # An image that installs the collection itself gets them through meta/execution-environment.yml.
    installed = tmp_path / "ansible_collections/rayops/k8s"
    shutil.copytree(PROJECT_ROOT / "meta", installed / "meta")
    shutil.copy(PROJECT_ROOT / "galaxy.yml", installed)
    found = subprocess.check_output([VENV_BIN / "ansible-builder", "introspect", tmp_path], text=True, timeout=120)
    # It leaves out PyYAML, which ansible-core brings.
    assert all(line in found for line in wanted if line != "PyYAML"), found
