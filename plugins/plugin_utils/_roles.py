"""The one place where a role's variables become a module's options: `raycluster_force` gives `force`.

A role's task names its row of STEPS in the argument `_step`, which the action plugin takes out. In
`_refusal` it can say what is wrong with the variables, which spares each run the worker process of an `assert` task.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..module_utils._ansible.options import CONNECTION
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json


class Step(NamedTuple):
    title: str
    #: Variables that the step's tasks read themselves.
    reads: tuple[str, ...] = ()
    #: The options that variables may set. None means all of the module's but those in `withheld`.
    options: tuple[str, ...] | None = None
    withheld: tuple[str, ...] = ()


_IDENTITY = ("name", "src", "definition", "patches")
_WAIT = ("wait", "wait_timeout", "queue_timeout")
_ROLLOUT = (*_WAIT, "max_unavailable", "max_surge", "drain_timeout", "force")
_BUILT_IN_MANIFEST = (
    *("image", "ray_version", "workers", "min_workers", "max_workers"),
    *(f"{node}_{resource}" for node in ("head", "worker") for resource in ("cpu", "memory", "gpus")),
)
STEPS = {
    "raycluster.main": Step("a deploy", _BUILT_IN_MANIFEST),
    "raycluster.scale": Step("a scale", (*_IDENTITY, "group", "workers_to_delete"), withheld=("cluster", "state")),
    "raycluster.status": Step("a status", (*_IDENTITY, "usage"), ("wait_for", "wait_timeout", "namespaces")),
    "raycluster.set_state": Step("a suspension or a resumption", (*_IDENTITY, "group"), _WAIT),
    "raycluster.restart": Step("a restart", (*_IDENTITY, "group"), (*_ROLLOUT, "allow_head_restart")),
    "raycluster.rollback": Step(
        "a rollback", (*_IDENTITY, "revision"), (*_ROLLOUT, "allow_head_restart", "change_cause")
    ),
    "raycluster.evacuate": Step("an evacuation", (*_IDENTITY, "nodes"), (*_ROLLOUT, "allow_head_restart")),
    "raycluster.logs": Step("a log collection", (*_IDENTITY, "dest"), ()),
    "raycluster.release": Step("a handback", _IDENTITY, (*_WAIT, "allow_head_restart")),
    "raycluster.teardown": Step("a teardown", _IDENTITY, _WAIT),
    "rayjob.main": Step("a job", ("image", "workers", "log_dest", "artifacts_dest")),
    "rayjob.schedule": Step("a schedule"),
    "rayservice.main": Step("a deploy"),
    "rayservice.rollback": Step("a rollback", ("revision",), ("name", *_WAIT, "change_cause")),
    "rayservice.teardown": Step("a teardown", options=(*_IDENTITY, "wait_timeout")),
}
# The other connection options have no variable, so that a play's own `raycluster_host` cannot redirect a run.
_WHERE = ("namespace", "kubeconfig", "context")
_RESULTS = ("result", "listing")


def with_role_variables(given: Mapping[str, Any], module: str, variables: Mapping[str, Any], templar: Any) -> Json:
    """A task's arguments. Variables win over them, and so over a play's `module_defaults`."""
    arguments = dict(given)
    if refusal := arguments.pop("_refusal", None):
        raise RayOpsError(refusal.strip())
    if key := arguments.pop("_step", None):
        arguments.update(_step_options(key, _arguments_of(module), variables, templar))
    return arguments


def _arguments_of(module: str) -> dict[str, Json]:
    arguments: dict[str, Json] = importlib.import_module(f"..modules.{module}", __package__).ARGUMENTS
    return arguments


def _options_of(step: Step, arguments: Mapping[str, Json]) -> set[str]:
    public = [name for name in arguments if not name.startswith("_") and name not in CONNECTION]
    return {*_WHERE, *(public if step.options is None else step.options)} - {*step.withheld, *step.reads}


def _step_options(key: str, arguments: Mapping[str, Json], variables: Mapping[str, Any], templar: Any) -> Json:
    """The options that the variables give to a module that takes `arguments`. Variables with no effect are reported."""
    role, step = key.partition(".")[0], STEPS[key]
    prefix = f"{role}_"
    taken = _options_of(step, arguments)
    written = {name.removeprefix(prefix): variables[name] for name in variables if name.startswith(prefix)}

    expected = {*taken, *step.reads, *_RESULTS}
    if variables.get("inventory_hostname", "localhost") != "localhost":
        # The host stands for a cluster, and has the variables of its deploy in every step.
        deploy = STEPS[f"{role}.main"]
        expected |= {*_options_of(deploy, _arguments_of(role.replace("ray", "ray_"))), *deploy.reads}
    others = sorted(written.keys() - expected)
    if unused := [prefix + name for name in others if _is_set(written[name], variables, templar)]:
        Display().warning(
            f"{', '.join(unused)} {'has' if len(unused) == 1 else 'have'} no effect on {step.title}. To see which "
            f"step takes which variable, run: ansible-doc -t role rayops.k8s.{role}"
        )
    given = _evaluated({name: written[name] for name in written.keys() & taken & arguments.keys()}, variables, templar)
    return {name: value for name, value in given.items() if _is_answer(value, arguments[name]["type"])}


def _is_answer(value: Any, option_type: str) -> bool:
    """False and 0 are answers where the option takes them, and an empty mapping resets a setting."""
    if option_type in ("str", "path"):
        return bool(value)
    return value not in ((None, "") if option_type == "dict" else (None, "", {}, []))


def _is_set(value: Any, variables: Mapping[str, Any], templar: Any) -> bool:
    try:
        return _is_answer(_evaluated({"value": value}, variables, templar).get("value"), "raw")
    except AnsibleError:
        # It may refer to something that only another step has.
        return True


def _evaluated(values: Json, variables: Mapping[str, Any], templar: Any) -> Json:
    evaluated: Json = templar.template(values)
    # Before ansible-core 2.19, `omit` is a piece of text, which is taken only out of a task's own arguments.
    omit = variables.get("omit")
    return _without(evaluated, omit) if isinstance(omit, str) else evaluated


def _without(value: Any, omit: str) -> Any:
    if isinstance(value, Mapping):
        return {key: _without(item, omit) for key, item in value.items() if item != omit}
    return [_without(item, omit) for item in value if item != omit] if isinstance(value, list) else value
