"""What ansible-doc says of each module is what the module takes and returns."""

import importlib
import json

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.modules import role_step
from ansible_collections.rayops.k8s.plugins.plugin_utils._roles import Step
from tests.support.commands import run_in
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_cron_job, ray_job
from tests.support.playbooks import PROJECT_ROOT
from tests.support.services import example_service

MODULES = sorted(path.stem for path in (PROJECT_ROOT / "plugins/modules").glob("ray_*.py"))
ANSIBLES_OWN = {"changed", "diff", "invocation", "warnings"}
# Ansible adds these to any result that has a `path`.
ANSIBLES_OWN |= {"gid", "group", "mode", "owner", "secontext", "size", "state", "uid"}
TYPES = {"bool": bool, "dict": dict, "int": int, "list": list, "str": str}
JOB = {"definition": ray_job(rayClusterSpec=ray_cluster()["spec"], shutdownAfterJobFinishes=True)}
SERVICE = {"definition": list(example_service())}
# Jobs and services need Ray to go further than check mode.
CALLS = {
    "ray_apply": {"definition": [ray_cluster()], "set": "all"},
    "ray_cluster": {"definition": ray_cluster(groups={"workers": 2})},
    "ray_cluster_info": {},
    "ray_cluster_logs": {"name": "demo"},
    "ray_cluster_status": {"name": "demo"},
    "ray_crd": {"check": True},
    "ray_cron_job": {"definition": ray_cron_job(rayClusterSpec=ray_cluster()["spec"]), "check": True},
    "ray_cron_job_info": {},
    "ray_evacuate": {"nodes": ["elsewhere"]},
    "ray_head_service": {"cluster": "demo", "annotations": {"team": "ml"}},
    "ray_job": {**JOB, "check": True},
    "ray_job_info": {},
    "ray_keeper": {"wait": False},
    "ray_service": {**SERVICE, "check": True},
    "ray_service_info": {},
    "ray_status_info": {},
    "ray_worker_group": {"cluster": "demo", "replicas": 2},
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    done = run_in(tmp_path_factory.mktemp("docs"), "ansible-doc", "--json", *(f"rayops.k8s.{name}" for name in MODULES))
    return {name.removeprefix("rayops.k8s."): page for name, page in json.loads(done.stdout).items()}


def arguments_of(module):
    return importlib.import_module(f"ansible_collections.rayops.k8s.plugins.modules.{module}").ARGUMENTS


def comparable(options, nested):
    """Documentation and argument specs differ only in what they call nested options."""
    return {
        name: {
            "type": option.get("type", "str"),
            "required": option.get("required", False),
            "default": option.get("default"),
            "elements": option.get("elements"),
            "choices": sorted(option.get("choices", ())),
            "aliases": sorted(option.get("aliases", ())),
            "options": comparable(option.get(nested, {}), nested),
        }
        for name, option in options.items()
    }


def assert_described(values, described):
    assert set(values) == set(described)
    for name, value in values.items():
        entry = described[name]
        if value is None:
            assert "null" in str(entry["description"]).lower(), f"{name} is null, which its description must allow"
            continue
        assert isinstance(value, TYPES[entry["type"]]), name
        if "elements" in entry:
            assert all(isinstance(item, TYPES[entry["elements"]]) for item in value), name
        if "contains" in entry:
            for item in value if isinstance(value, list) else [value]:
                assert_described(item, entry["contains"])


def test_the_documented_options_are_the_real_ones(pages):
    documented = {module: comparable(pages[module]["doc"]["options"], "suboptions") for module in MODULES}
    assert documented == {module: comparable(arguments_of(module), "options") for module in MODULES}


def test_no_module_has_a_private_option(pages):
    options = [
        (module, name) for module in MODULES for name in {*arguments_of(module), *pages[module]["doc"]["options"]}
    ]
    assert [(module, name) for module, name in options if name.startswith("_")] == []


def test_the_roles_action_documents_its_arguments():
    documented = yaml.safe_load(role_step.DOCUMENTATION)["options"]
    assert {name: option.get("required", False) for name, option in documented.items()} == {
        name: name not in Step._field_defaults for name in Step._fields
    }


def test_every_page_has_examples_that_use_only_real_options(pages):
    for module in MODULES:
        calls = [
            task[key] or {}
            for task in yaml.safe_load(pages[module]["examples"])
            for key in task
            if key == f"rayops.k8s.{module}"
        ]
        assert calls, module
        assert {option for call in calls for option in call} <= set(arguments_of(module)), module


def test_every_module_is_in_the_action_group():
    assert yaml.safe_load((PROJECT_ROOT / "meta/runtime.yml").read_text())["action_groups"]["ray"] == MODULES


@pytest.mark.usefixtures("kubelet")
def test_the_documented_return_values_are_the_real_ones(pages, run, server, tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    run("ray_cluster", definition=ray_cluster())
    for module in MODULES:
        with subtests.test(module):
            result = run(module, kubeconfig=server.kubeconfig, **CALLS[module])
            assert_described({name: result[name] for name in set(result) - ANSIBLES_OWN}, pages[module]["return"])
