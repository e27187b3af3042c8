"""The control node's side of a module: reads `src` there, and runs the module in slices to show progress."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._ansible.garbage import rare_collections
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ._roles import with_role_variables
from ._source import locate, read_source

_PLUGINS = Path(__file__).parents[1]


class SlicedAction(ActionBase):  # type: ignore[misc]
    _supports_async = True
    _supports_check_mode = True
    module = ""

    def run(self, tmp: None = None, task_vars: Json | None = None) -> Json:
        super().run(tmp, task_vars)
        is_async = bool(self._task.async_val) and not self._connection.has_native_async
        try:
            arguments = self.prepare(with_role_variables(self._task.args, self.module, task_vars or {}, self._templar))
            if is_async or self._task.check_mode:
                result = self.execute(arguments, task_vars, is_async=is_async)
            else:
                result = self._in_slices(arguments, task_vars)
        except RayOpsError as error:
            return {"failed": True, "changed": False, "msg": str(error)}
        finally:
            if not is_async:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        # ansible-core 2.19 echoes the arguments at -vvv, and a manifest may hold credentials.
        result["invocation"] = {}
        return result

    def prepare(self, arguments: Json) -> Json:
        if arguments.get("src"):
            path = locate(self._loader, self._task.get_search_path(), str(arguments["src"]))
            content = read_source(self._loader, path)
            arguments["_src_content"] = base64.b64encode(content).decode()
        return arguments

    def execute(self, arguments: Json, task_vars: Json | None, *, is_async: bool = False) -> Json:
        with rare_collections():
            result: Json = self._execute_module(
                module_name=f"rayops.k8s.{self.module}", module_args=arguments, task_vars=task_vars, wrap_async=is_async
            )
        return result

    def _configure_module(self, module_name: str, module_args: Json, task_vars: Json) -> Any:
        """Where the module runs beside these files and as this user, spares Ansible from packing the engine."""
        if self._connection.transport == "local" and not (self._connection.become or self._task.async_val):
            module_name, module_args = "rayops.k8s._in_place", {**module_args, "_plugins_path": str(_PLUGINS)}
        return super()._configure_module(module_name=module_name, module_args=module_args, task_vars=task_vars)

    def _in_slices(self, arguments: Json, task_vars: Json | None) -> Json:
        carried: Any = {}
        while True:
            result = self.execute({**arguments, "_slice": carried}, task_vars)
            for line in result.pop("_progress", ()):
                if not self._task.no_log:
                    Display().display(line)
            carried = result.pop("_slice", None)
            if not carried:
                return result
