"""What a module does and which options it takes. It runs as that module, or in the action plugin's process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from ansible.module_utils.basic import AnsibleModule

from .._common.objects import Json
from .session import Session


@dataclass(frozen=True)
class Task:
    #: Returns the module's own return values.
    work: Callable[[Session], Json]
    arguments: dict[str, Json]
    #: Ansible's rules between options, such as mutually_exclusive.
    rules: Json = field(default_factory=dict)
    #: Whether the result has `actions` and `notes`.
    writes: bool = True
    #: Whether `work` previews all of a real run before its first write.
    previews_first: bool = False
    #: Makes further return values from those of `work`, once secrets are hidden in them.
    summarise: Callable[[Json], Json] = field(default=lambda _result: {})

    def run(self, session: Session) -> Json:
        result = session.run(self.work, writes=self.writes, previews_first=self.previews_first)
        # Of the failures, only a job's and a repository's still have the module's own return values.
        has_values = not result.get("failed") or "job" in result or "objects" in result
        return {**result, **self.summarise(result)} if has_values else result

    def run_as_module(self) -> None:
        module = AnsibleModule(argument_spec=self.arguments, supports_check_mode=True, **self.rules)
        result = self.run(Session(module.params, check_mode=module.check_mode, diff=module._diff))
        for warning in result.pop("warnings", ()):
            module.warn(warning)
        (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)
