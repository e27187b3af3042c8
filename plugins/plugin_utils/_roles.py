"""The one place where a role's variables become a module's options. plugins/modules/role_step.py documents it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..module_utils._ansible.options import CONNECTION
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ._action import RayAction, task_of
from ._doubtful import TARGETS, doubtful_variables, misspelt_variables

_ROLES = Path(__file__).resolve().parents[2] / "roles"
# The other connection options have no variable, so that a play's own `raycluster_host` cannot redirect a run.
_WHERE = ("namespace", "kubeconfig", "context")
_RESULTS = ("result", "listing")
_REMOVING_STATES = ("absent", "released", "restarted", "stopped", "suspended")


class Step(NamedTuple):
    """The arguments of a `role_step` task."""

    step: str
    title: str
    module: str
    from_variables: str | Sequence[str]
    except_for: Sequence[str] = ()
    options: Mapping[str, Any] = {}
    removes: bool = False
    #: In place of an `assert` task, which would cost every run a worker process.
    refusal: str | None = None

    @property
    def role(self) -> str:
        return self.step.partition(".")[0]

    @property
    def short_module(self) -> str:
        return self.module.removeprefix("rayops.k8s.")

    @property
    def passed(self) -> set[str]:
        """The options that variables may set."""
        if self.from_variables == "all":
            return _all_options(self.short_module) - set(self.except_for)
        return set(self.from_variables)


class RoleAction(RayAction):
    def call(self, variables: Json) -> tuple[str, Json]:
        step = Step(**self._task.args)
        return step.short_module, arguments_of(step, self._task.module_defaults or [], variables, self._templar)


def arguments_of(step: Step, module_defaults: Iterable[Json], variables: Mapping[str, Any], templar: Any) -> Json:
    if refusal := (step.refusal or "").strip():
        raise RayOpsError(refusal)
    # Ansible applies only the defaults of a task's own action. As there, an inner entry replaces an outer one whole.
    entries = {key: entry for layer in module_defaults for key, entry in layer.items()}
    group, own = (
        _evaluated({"entry": entries.get(key)}, variables, templar).get("entry") or {}
        for key in ("group/rayops.k8s.ray", step.module)
    )
    arguments = {**group, **own, **step.options, **_from_variables(step, variables, templar)}
    if (_ROLES / step.role).is_dir():
        _check_unused(step, arguments, variables, templar)
    elif slips := misspelt_variables({f"{step.role}_{name}" for name in step.passed}, variables):
        # A playbook's prefix is also that of its artifacts and of people's own variables, so only slips are known.
        raise RayOpsError(f"{' '.join(slips)} Nothing was changed.")
    return arguments


def _all_options(module: str) -> set[str]:
    return {*_WHERE, *(task_of(module).arguments.keys() - CONNECTION.keys())}


def _from_variables(step: Step, variables: Mapping[str, Any], templar: Any) -> Json:
    prefix, options = f"{step.role}_", task_of(step.short_module).arguments
    written = {name: variables[prefix + name] for name in step.passed if prefix + name in variables}
    given = _evaluated(written, variables, templar)
    answers = {name: value for name, value in given.items() if _is_answer(value, options[name]["type"])}
    # A digest that was lost on its way must not let anything through, so the module gets to refuse an empty one.
    return {**answers, "approved_plan": given["approved_plan"] or ""} if "approved_plan" in given else answers


def _documented(role: str) -> dict[str, set[str]]:
    """The variables of each entry point, which include those that its tasks read themselves."""
    text = (_ROLES / role / "meta/argument_specs.yml").read_bytes()
    specs = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["argument_specs"]
    return {f"{role}.{name}": set(spec["options"]) for name, spec in specs.items()}


def _check_unused(step: Step, arguments: Json, variables: Mapping[str, Any], templar: Any) -> None:
    """Warns of the variables that have no effect, and refuses those by which a removal could take the wrong thing."""
    role, documented = step.role, _documented(step.role)
    advice = f"To see which step takes which variable, run: ansible-doc -t role rayops.k8s.{role}"

    def are_set(names: Iterable[str]) -> list[str]:
        return [name for name in sorted(names) if name in variables and _is_set(variables[name], variables, templar)]

    def of_role(names: Iterable[str]) -> set[str]:
        return {f"{role}_{name}" for name in names}

    used = documented[step.step] | of_role([*step.passed, *_RESULTS])
    unused = {name for name in variables if name.startswith(f"{role}_")} - used
    of_deploy = documented[f"{role}.main"] | of_role(_all_options(role.replace("ray", "ray_")))
    if step.removes or arguments.get("state") in _REMOVING_STATES:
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
