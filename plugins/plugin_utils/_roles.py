"""The one place where a role's variables become a module's options: `raycluster_force` gives `force`.

A role's task names its row of STEPS in the argument `_step`, which the action plugin takes out. In
`_refusal` it can say what is wrong with the variables, which spares each run the worker process of an `assert` task.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..module_utils._ansible.options import CONNECTION
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ._doubtful import TARGETS, doubtful_variables


class Step(NamedTuple):
    title: str
    #: Variables that the step's tasks read themselves.
    reads: tuple[str, ...] = ()
    #: The options that variables may set. None means all of the module's but those in `withheld`.
    options: tuple[str, ...] | None = None
    withheld: tuple[str, ...] = ()
    #: Whether it removes things, whatever its `state`.
    removes: bool = False


_IDENTITY = ("name", "src", "definition", "patches")
_WAIT = ("wait", "wait_timeout", "queue_timeout")
_ROLLOUT = (*_WAIT, "max_unavailable", "max_surge", "drain_timeout", "force")
_BUILT_IN_MANIFEST = (
    *("image", "ray_version", "workers", "min_workers", "max_workers"),
    *(f"{node}_{resource}" for node in ("head", "worker") for resource in ("cpu", "memory", "gpus")),
)
STEPS = {
    "raycluster.main": Step("a deploy", (*_BUILT_IN_MANIFEST, "patches"), withheld=("initial_definition",)),
    "raycluster.scale": Step(
        "a scale", (*_IDENTITY, "group", "workers_to_delete"), withheld=("cluster", "state"), removes=True
    ),
    "raycluster.status": Step("a status", (*_IDENTITY, "usage"), ("wait_for", "wait_timeout", "namespaces")),
    "raycluster.set_state": Step(
        "a suspension or a resumption", (*_IDENTITY, "group"), (*_WAIT, "drain_timeout", "force")
    ),
    "raycluster.restart": Step("a restart", (*_IDENTITY, "group"), (*_ROLLOUT, "allow_head_restart")),
    "raycluster.rollback": Step(
        "a rollback", (*_IDENTITY, "revision"), (*_ROLLOUT, "allow_head_restart", "change_cause"), removes=True
    ),
    "raycluster.evacuate": Step(
        "an evacuation", (*_IDENTITY, "nodes"), (*_ROLLOUT, "allow_head_restart", "free_nodes"), removes=True
    ),
    "raycluster.logs": Step("a log collection", (*_IDENTITY, "dest"), ()),
    "raycluster.release": Step("a handback", _IDENTITY, (*_WAIT, "allow_head_restart")),
    "raycluster.teardown": Step("a teardown", _IDENTITY, _WAIT),
    "rayjob.main": Step("a job", ("image", "workers", "log_dest", "artifacts_dest")),
    "rayjob.schedule": Step("a schedule"),
    "rayservice.main": Step("a deploy"),
    "rayservice.rollback": Step("a rollback", ("revision",), ("name", *_WAIT, "change_cause"), removes=True),
    "rayservice.teardown": Step("a teardown", options=(*_IDENTITY, "wait_timeout")),
}
# The other connection options have no variable, so that a play's own `raycluster_host` cannot redirect a run.
_WHERE = ("namespace", "kubeconfig", "context")
_RESULTS = ("result", "listing")
_REMOVING_STATES = ("absent", "released", "restarted", "stopped", "suspended")


def with_role_variables(given: Mapping[str, Any], module: str, variables: Mapping[str, Any], templar: Any) -> Json:
    """A task's arguments. Variables win over them, and so over a play's `module_defaults`."""
    arguments = dict(given)
    if refusal := arguments.pop("_refusal", None):
        raise RayOpsError(refusal.strip())
    if key := arguments.pop("_step", None):
        arguments.update(_step_options(key, _arguments_of(module), variables, templar))
        _check_unused(key, _arguments_of(module), arguments, variables, templar)
    return arguments


def _arguments_of(module: str) -> dict[str, Json]:
    arguments: dict[str, Json] = importlib.import_module(f"..modules.{module}", __package__).ARGUMENTS
    return arguments


def _options_of(step: Step, arguments: Mapping[str, Json]) -> set[str]:
    public = [name for name in arguments if not name.startswith("_") and name not in CONNECTION]
    return {*_WHERE, *(public if step.options is None else step.options)} - {*step.withheld, *step.reads}


def _step_options(key: str, arguments: Mapping[str, Json], variables: Mapping[str, Any], templar: Any) -> Json:
    """The options that the variables give to a module that takes `arguments`."""
    prefix, taken = f"{key.partition('.')[0]}_", _options_of(STEPS[key], arguments) & arguments.keys()
    written = {name: variables[prefix + name] for name in taken if prefix + name in variables}
    given = _evaluated(written, variables, templar)
    return {name: value for name, value in given.items() if _is_answer(value, arguments[name]["type"])}


def _check_unused(
    key: str, arguments: Mapping[str, Json], options: Json, variables: Mapping[str, Any], templar: Any
) -> None:
    """Warns of the variables that have no effect, and refuses those by which a removal could take the wrong thing."""
    role, step = key.partition(".")[0], STEPS[key]
    deploy, advice = (
        STEPS[f"{role}.main"],
        f"To see which step takes which variable, run: ansible-doc -t role rayops.k8s.{role}",
    )

    def are_set(names: Iterable[str]) -> list[str]:
        return [name for name in sorted(names) if name in variables and _is_set(variables[name], variables, templar)]

    def of_role(names: Iterable[str]) -> set[str]:
        return {f"{role}_{name}" for name in names}

    used = of_role([*_options_of(step, arguments), *step.reads, *_RESULTS])
    unused = {name for name in variables if name.startswith(f"{role}_")} - used
    of_deploy = of_role([*_options_of(deploy, _arguments_of(role.replace("ray", "ray_"))), *deploy.reads])
    if step.removes or options.get("state") in _REMOVING_STATES:
        unset = [target for target in TARGETS if not are_set(of_role([target]))]
        has_manifest = bool(are_set(of_role(["src", "definition", "patches"])))
        doubtful = are_set(doubtful_variables(role, unused - of_deploy, unset, variables, has_manifest=has_manifest))
        if doubtful:
            raise RayOpsError(
                f"{_have_no_effect(doubtful, step)}, which might then remove more than was meant. Nothing was "
                f"changed. Correct or unset {'it' if len(doubtful) == 1 else 'them'}. {advice}"
            )
    # A host of a fleet stands for a cluster, and has the variables of its deploy in every step.
    is_fleet = variables.get("inventory_hostname", "localhost") != "localhost"
    if idle := are_set(unused - of_deploy if is_fleet else unused):
        Display().warning(f"{_have_no_effect(idle, step)}. {advice}")


def _have_no_effect(names: list[str], step: Step) -> str:
    return f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect on {step.title}"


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
