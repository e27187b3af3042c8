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
from ansible_collections.rayops.k8s.plugins.plugin_utils._roles import with_role_variables

ROLES = Path(__file__).parents[2] / "roles"


def calls_in(path):
    text = path.read_text()
    imported = [call for name in re.findall(r"import_tasks: (\S+)", text) for call in calls_in(path.parent / name)]
    return re.findall(r"rayops\.k8s\.(\w+):\s+_step: (\S+)", text) + imported


ENTRY_POINTS = [
    pytest.param(module, key, set(entry["options"]), id=f"{role.name}-{name}-{module}")
    for role in sorted(ROLES.iterdir())
    for name, entry in yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"].items()
    for module, key in calls_in(role / f"tasks/{name}.yml")
]


def options_from(module, key, variables):
    return with_role_variables({"_step": key}, module, variables, Templar(DataLoader(), variables))


@pytest.mark.parametrize(("module", "key", "documented"), ENTRY_POINTS)
def test_exactly_the_variables_that_a_step_does_not_document_are_reported(module, key, documented, monkeypatch):
    warnings = []
    monkeypatch.setattr(Display(), "warning", warnings.append)
    role = key.partition(".")[0]
    everything = set(yaml.safe_load((ROLES / role / "defaults/main.yml").read_text()))

    for variable in everything | documented:
        try:
            options_from(module, key, {variable: "1"})
        except RayOpsError as refusal:
            warnings.append(str(refusal))

    assert set(re.findall(rf"{role}_\w+", " ".join(warnings))) == everything - documented


@pytest.mark.parametrize(
    ("option", "value", "is_passed"),
    [
        ("wait", False, True),
        ("wait_timeout", 0, True),
        ("keeper", False, True),
        ("pod_disruption_budget", {}, True),
        ("wait", "", False),
        ("wait", None, False),
        ("definition", {}, False),
        ("kubeconfig", [], False),
        ("api_key", "token", False),
        ("_src_content", "text", False),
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
        (("ray_cluster", "raycluster.set_state", "suspended"), {"raycluster_groups": "gpu"}, "raycluster_groups"),
        (("ray_cluster", "raycluster.set_state", "present"), {"raycluster_groups": "gpu"}, None),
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
    task = {"_step": key, **({"state": state} if state else {})}
    with pytest.raises(RayOpsError, match=f"^{refused} has no effect") if refused else nullcontext():
        with_role_variables(task, module, variables, Templar(DataLoader(), variables))
