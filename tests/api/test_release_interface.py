"""Whatever was written against an earlier release keeps working: its interface, read from git, is part of today's."""

import importlib
import json
import re
from pathlib import Path

import pytest
import yaml

from tests.support.commands import run_in
from tests.support.packages import without_checkout
from tests.support.playbooks import PROJECT_ROOT

PLUGIN_FOLDERS = {"module": "modules", "filter": "filter", "lookup": "lookup", "inventory": "inventory"}
RESULT = re.compile(r"(?m)(?:register: |^ +)(ray\w+_(?:result|listing))\b")
#: Names in files that earlier playbooks shared, and which of them ever published each. `clusters` was an argument.
SHARED_TEXT = {
    "clusters": "none",
    "pods": "raycluster_status",
    "managed_by": "raycluster_status",
    "ray_endpoints": "(?!raycluster_status|scale)",
}
TODAY = PROJECT_ROOT / "playbooks/collections"


def load(path):
    return yaml.safe_load(path.read_text())


def narrowed_options(old, new, where):
    """The ways in which a call that `old` took could now be refused, or mean something else."""
    yield from (f"{where}{name} is newly required" for name in new.keys() - old.keys() if new[name].get("required"))
    for name, was in old.items():
        now = new.get(name)
        if name.startswith("_"):
            continue
        if now is None:
            yield f"{where}{name} is gone"
            continue
        yield from (
            f"{where}{name} has another {key}"
            for key in ("type", "elements", "default")
            if was.get(key) != now.get(key)
        )
        if now.get("required") and not was.get("required"):
            yield f"{where}{name} is newly required"
        if "choices" in now and not ("choices" in was and set(was["choices"]) <= set(now["choices"])):
            yield f"{where}{name} has fewer choices"
        if not set(was.get("aliases", ())) <= set(now.get("aliases", ())):
            yield f"{where}{name} has fewer aliases"
        yield from narrowed_options(was.get("suboptions", {}), now.get("suboptions", {}), f"{where}{name}.")


def lost_results(old, new, where):
    for name, was in old.items():
        now = new.get(name, {})
        if any(was.get(key) != now.get(key) for key in ("type", "elements")):
            yield f"{where}{name} is no longer returned as it was"
        yield from lost_results(was.get("contains", {}), now.get("contains", {}), f"{where}{name}.")


@pytest.mark.parametrize("kind", PLUGIN_FOLDERS)
def test_plugins_keep_their_options_and_return_values(earlier_release, kind, tmp_path):
    """test_module_docs.py holds today's pages against the code."""
    names = [f"rayops.k8s.{path.stem}" for path in (earlier_release / "plugins" / PLUGIN_FOLDERS[kind]).glob("ray*.py")]
    old, new = (
        json.loads(run_in(tmp_path, "ansible-doc", "--json", "-t", kind, *names, env=without_checkout(root)).stdout)
        for root in (earlier_release.parents[2], TODAY)
    )
    assert old.keys() == new.keys() == set(names) != set()
    for name, was in old.items():
        assert Path(was["doc"]["filename"]).is_relative_to(earlier_release)
        assert list(narrowed_options(was["doc"]["options"], new[name]["doc"]["options"], f"{name}: ")) == []
        assert list(lost_results(was["return"] or {}, new[name]["return"] or {}, f"{name}: ")) == []


def test_the_action_group_keeps_its_members(earlier_release):
    old, new = (load(root / "meta/runtime.yml")["action_groups"]["ray"] for root in (earlier_release, PROJECT_ROOT))
    assert set(old) <= set(new)


@pytest.mark.parametrize("role", ["raycluster", "rayjob", "rayservice"])
def test_roles_keep_their_steps_variables_and_results(earlier_release, role):
    old, new = (root / "roles" / role for root in (earlier_release, PROJECT_ROOT))
    steps = load(new / "meta/argument_specs.yml")["argument_specs"]
    # A blank default may go, as the changelog says, since it means the same to the role as none. Its variable stays.
    blank = {name: "" for step in steps.values() for name in step["options"]}
    assert load(old / "defaults/main.yml").items() <= (blank | load(new / "defaults/main.yml")).items()
    for step, was in load(old / "meta/argument_specs.yml")["argument_specs"].items():
        assert list(narrowed_options(was["options"], steps[step]["options"], f"{step}: ")) == []
        registered = [set(RESULT.findall(with_imports(root / f"tasks/{step}.yml"))) for root in (old, new)]
        assert set() < registered[0] <= registered[1], step


def with_imports(path):
    """A file's text, followed by that of the task files and templates that it names."""
    text = path.read_text()
    imported = [path.parent / name for name in re.findall(r"import_tasks: (\S+)", text)]
    home = path.parent.parent if path.parent.name == "tasks" else path.parent
    templates = [home / "templates" / name for name in re.findall(r"'(\S+\.j2)'", text)]
    return "\n".join([text, *map(with_imports, imported + templates)])


def keys_under(value, parent, inside=False):
    """The keys of every mapping at any depth below a key named `parent`."""
    if isinstance(value, list):
        return {key for item in value for key in keys_under(item, parent, inside)}
    if not isinstance(value, dict):
        return set()
    below = (keys_under(item, parent, inside or key == parent) for key, item in value.items())
    return set(value if inside else ()).union(*below)


def summarised_by(playbook):
    """The names in the documented `summary` of each module that a playbook's text runs through a role."""
    names = set()
    for role, step in re.findall(r"name: rayops\.k8s\.(\w+)(?:\s+tasks_from: (\w+))?", playbook):
        tasks = with_imports(PROJECT_ROOT / f"roles/{role}/tasks/{step or 'main'}.yml")
        for module in re.findall(r"module: rayops\.k8s\.(\w+)", tasks):
            page = importlib.import_module(f"ansible_collections.rayops.k8s.plugins.modules.{module}").RETURN
            artifacts = yaml.safe_load(page)["summary"]["contains"]
            names |= {*artifacts, *re.findall(r"C\((\w+)\)", str(artifacts))}
    return names if re.search(r"\.summary\b", playbook) else set()


def test_playbooks_keep_their_steps_variables_and_artifacts(earlier_release):
    """test_awx_jobs.py holds the artifacts' values."""
    playbooks = sorted((earlier_release / "playbooks").glob("*_*.yml"))
    assert len(playbooks) >= 12
    for old in playbooks:
        was, now = with_imports(old), with_imports(PROJECT_ROOT / "playbooks" / old.name)
        imports = [load(old.parent / name) for name in re.findall(r"import_tasks: (\S+)", old.read_text())]
        tasks = [load(old), *imports]
        artifacts = keys_under(tasks, "data") | keys_under(tasks, "_summary") | set(re.findall(r"'(\w+)': ", was))
        assert any(name.startswith("ray_") for name in artifacts), old.name
        artifacts -= {name for name, only_from in SHARED_TEXT.items() if not re.match(only_from, old.name)}
        assert artifacts <= {*re.findall(r"(\w+)(?:'?:\s|=)", now), *summarised_by(now)}, old.name
        for pattern in (r"name: rayops\.k8s\.\w+", r"tasks_from: \w+", r"\bray_(?:crd|logs)_\w+"):
            assert set(re.findall(pattern, was)) <= set(re.findall(pattern, now)), old.name
