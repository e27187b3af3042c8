"""What `ansible-doc -t role` says that a step takes is what the step uses."""

import importlib
import re
from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible.utils.display import Display

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.plugin_utils._action import task_of
from ansible_collections.rayops.k8s.plugins.plugin_utils._roles import Step, arguments_of

ROLES = Path(__file__).parents[2] / "roles"


def calls_in(tasks, folder):
    """The arguments of each role_step."""
    for task in tasks:
        if imported := task.get("ansible.builtin.import_tasks"):
            yield from calls_in(load(folder / imported), folder)
        yield from calls_in(task.get("block", ()), folder)
        yield from filter(None, [task.get("rayops.k8s.role_step")])


def load(path):
    return yaml.safe_load(path.read_text())


def expressions_in(*paths):
    return " ".join(re.findall(r"(?s){{.*?}}|{%.*?%}|when: [^\n]*", "".join(path.read_text() for path in paths)))


DOCUMENTED = {
    f"{role.name}.{name}": set(entry["options"])
    for role in sorted(ROLES.iterdir())
    for name, entry in load(role / "meta/argument_specs.yml")["argument_specs"].items()
}
#: By step and module. An expression among the options is left as text.
STEPS = {
    (key, call["module"].removeprefix("rayops.k8s.")): Step(**{**call, "step": key, "refusal": None})
    for key in DOCUMENTED
    for folder in [ROLES / key.partition(".")[0] / "tasks"]
    for call in calls_in(load(folder / f"{key.partition('.')[2]}.yml"), folder)
}


def options_from(module, key, variables, module_defaults=(), **options):
    step = STEPS[key, module]._replace(options=options)
    return arguments_of(step, module_defaults, variables, Templar(DataLoader(), variables))


def read_by(role, tasks):
    """The variables in the expressions of these task files, and of the role's own variables and templates."""
    shared = [*(ROLES / role).glob("vars/*"), *(ROLES / role).glob("templates/*")]
    return set(re.findall(rf"\b{role}_\w+", expressions_in(*tasks, *shared)))


@pytest.mark.parametrize("key", sorted({key for key, _ in STEPS}))
def test_every_variable_that_a_step_documents_is_passed_on_or_read(key):
    role, _, name = key.partition(".")
    passed = {f"{role}_{option}" for (one, _), step in STEPS.items() if one == key for option in step.passed}
    tasks = ROLES / role / f"tasks/{'set_state' if name in ('suspend', 'resume') else name}.yml"
    assert DOCUMENTED[key] - passed - read_by(role, [tasks]) == set()


@pytest.mark.parametrize("role", ["raycluster", "rayjob", "rayservice"])
def test_exactly_the_variables_that_a_role_reads_have_defaults(role):
    read = read_by(role, (ROLES / role).glob("tasks/*")) - {f"{role}_result", f"{role}_listing"}
    assert set(load(ROLES / role / "defaults/main.yml")) == read


@pytest.mark.parametrize(("key", "module"), STEPS)
def test_a_step_names_only_options_of_its_module(key, module):
    step = STEPS[key, module]
    assert {*step.options, *step.passed, *step.except_for} <= task_of(module).arguments.keys()


@pytest.mark.parametrize(("key", "module"), STEPS)
def test_exactly_the_variables_that_a_step_does_not_document_are_reported(key, module, monkeypatch):
    warnings = []
    monkeypatch.setattr(Display(), "warning", warnings.append)
    role = key.partition(".")[0]
    everything = {name for one, names in DOCUMENTED.items() if one.startswith(role) for name in names}

    for variable in everything:
        try:
            options_from(module, key, {variable: "1"})
        except RayOpsError as refusal:
            warnings.append(str(refusal))

    assert set(re.findall(rf"{role}_\w+", " ".join(warnings))) == everything - DOCUMENTED[key]


def test_variables_win_over_the_tasks_options_and_those_over_module_defaults():
    outer = {"group/rayops.k8s.ray": {"host": "outer"}, "rayops.k8s.ray_job": {"rerun": True}}
    inner = {
        "group/rayops.k8s.ray": dict.fromkeys(("context", "image", "name", "namespace"), "group"),
        "rayops.k8s.ray_cluster": dict.fromkeys(("image", "name", "namespace"), "module"),
    }
    variables = {"raycluster_namespace": "variable"}

    options = options_from("ray_cluster", "raycluster.main", variables, [outer, inner], name="task", namespace="task")

    assert options == {"context": "group", "image": "module", "name": "task", "namespace": "variable"}


@pytest.mark.parametrize(
    ("option", "value", "is_passed"),
    [
        ("wait", False, True),
        ("wait_timeout", 0, True),
        ("keeper", False, True),
        ("pod_disruption_budget", {}, True),
        ("approved_plan", "", True),
        ("wait", "", False),
        ("wait", None, False),
        ("definition", {}, False),
        ("kubeconfig", [], False),
        ("api_key", "token", False),
        ("initial_definition", "text", False),
    ],
)
def test_false_and_zero_are_answers_and_empty_text_is_none(option, value, is_passed):
    options = options_from("ray_cluster", "raycluster.main", {f"raycluster_{option}": value})
    assert options == ({option: value} if is_passed else {})


def test_a_new_option_is_a_variable_with_no_change_to_the_role(monkeypatch):
    module = importlib.import_module("ansible_collections.rayops.k8s.plugins.modules.ray_job")
    monkeypatch.setitem(module.ARGUMENTS, "brand_new", {"type": "list"})
    assert options_from("ray_job", "rayjob.main", {"rayjob_brand_new": ["a"]}) == {"brand_new": ["a"]}


def test_a_host_of_a_fleet_keeps_its_deploys_variables_in_other_steps(monkeypatch):
    warnings = []
    monkeypatch.setattr(Display(), "warning", warnings.append)
    variables = {f"raycluster_{name}": "1" for name in ("image", "max_surge", "max_surj", "group")}

    options = options_from("ray_cluster_status", "raycluster.status", {"inventory_hostname": "training", **variables})

    assert options == {}
    assert re.findall(r"raycluster_\w+", " ".join(warnings)) == ["raycluster_group", "raycluster_max_surj"]


TEARDOWN = ("ray_cluster", "raycluster.teardown", "absent")


@pytest.mark.parametrize(
    ("step", "variables", "refused"),
    [
        (TEARDOWN, {"raycluster_group": "gpu"}, "raycluster_group"),
        (TEARDOWN, {"raycluster_workers_to_delete": "a"}, "raycluster_workers_to_delete"),
        (TEARDOWN, {"raycluster_namespaces": "ml"}, "raycluster_namespaces"),
        (TEARDOWN, {"raycluster_contex": "dev"}, "raycluster_contex"),
        (TEARDOWN, {"ray_cluster_namespace": "ml"}, "ray_cluster_namespace"),
        (TEARDOWN, {"raycluser_group": "gpu"}, "raycluser_group"),
        (TEARDOWN, {"namespace": "ml"}, "namespace"),
        (TEARDOWN, {"inventory_hostname": "training", "raycluster_group": "gpu"}, "raycluster_group"),
        (TEARDOWN, {"namespace": "ml", "raycluster_namespace": "ml"}, None),
        (TEARDOWN, {"raycluster_image": "ray", "raycluster_group": "", "raycluster_info": {"changed": False}}, None),
        (("ray_cluster", "raycluster.suspend", "suspended"), {"raycluster_groups": "gpu"}, "raycluster_groups"),
        (("ray_cluster", "raycluster.resume", "present"), {"raycluster_groups": "gpu"}, None),
        (("ray_cluster", "raycluster.restart", "restarted"), {"raycluster_nodes": "a"}, "raycluster_nodes"),
        (("ray_cluster", "raycluster.rollback", None), {"raycluster_group": "gpu"}, "raycluster_group"),
        (("ray_worker_group", "raycluster.scale", None), {"raycluster_worker": "a"}, "raycluster_worker"),
        (("ray_evacuate", "raycluster.evacuate", None), {"raycluster_cluster": "a"}, "raycluster_cluster"),
        (
            ("ray_cluster", "raycluster.main", None),
            {"raycluster_state": "absent", "raycluster_group": "gpu"},
            "raycluster_group",
        ),
        (("ray_cluster", "raycluster.main", None), {"raycluster_group": "gpu"}, None),
        (("ray_service", "rayservice.teardown", "absent"), {"raycluster_namespace": "ml"}, "raycluster_namespace"),
        (("ray_job", "rayjob.main", None), {"rayjob_state": "absent", "rayjob_namspace": "ml"}, "rayjob_namspace"),
    ],
)
def test_a_removal_refuses_what_may_have_been_meant_to_narrow_or_redirect_it(step, variables, refused):
    module, key, state = step
    with pytest.raises(RayOpsError, match=f"^{refused} has no effect") if refused else nullcontext():
        options_from(module, key, variables, state=state)
