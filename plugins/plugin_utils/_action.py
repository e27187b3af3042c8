"""The control node's side of a module: reads `src` there, and runs the engine there too where it can."""

from __future__ import annotations

import base64
import contextlib
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator

from ansible import constants
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._ansible.garbage import rare_collections
from ..module_utils._ansible.session import Session
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ._plain import plain
from ._roles import with_role_variables
from ._source import locate, read_source

_DEPENDENCIES = ("kubernetes", "urllib3", "websocket")


class RayAction(ActionBase):  # type: ignore[misc]
    module = ""

    def run(self, tmp: None = None, task_vars: Json | None = None) -> Json:
        # Not on the class: ansible-core 2.15 sets it anew on each instance.
        self._supports_async = True
        super().run(tmp, task_vars)
        is_async = bool(self._task.async_val) and not self._connection.has_native_async
        try:
            # Compiling the engine would otherwise set off collections of all that Ansible has loaded.
            with rare_collections():
                variables = task_vars or {}
                arguments = self.prepare(with_role_variables(self._task.args, self.module, variables, self._templar))
                result = self._run_here(arguments, variables) or self._run_module(arguments, task_vars, is_async)
        except RayOpsError as error:
            return {"failed": True, "changed": False, "msg": str(error)}
        finally:
            if not is_async:
                self._remove_tmp_path(self._connection._shell.tmpdir)
        # ansible-core 2.19 echoes the arguments at -vvv, and a manifest may hold credentials.
        result["invocation"] = {}
        if self._task.no_log and result.get("warnings"):
            # Ansible prints warnings whatever no_log says.
            result["warnings"] = ["no_log hides this task's warnings."]
        return result

    def prepare(self, arguments: Json) -> Json:
        if arguments.get("src"):
            path = locate(self._loader, self._task.get_search_path(), str(arguments["src"]))
            content = read_source(self._loader, path)
            arguments["_src_content"] = base64.b64encode(content).decode()
        return arguments

    def _run_module(self, arguments: Json, task_vars: Json | None, is_async: bool) -> Json:
        result: Json = self._execute_module(
            module_name=f"rayops.k8s.{self.module}", module_args=arguments, task_vars=task_vars, wrap_async=is_async
        )
        return result

    def _run_here(self, arguments: Json, task_vars: Json) -> Json | None:
        """A module prints nothing until it ends, and Ansible packs it anew on each run. None if it has to be used."""
        is_elsewhere = self._connection.transport != "local" or self._connection.become or self._task.async_val
        needed = [*_DEPENDENCIES, *(["pathspec"] if arguments.get("working_dir") else [])]
        if is_elsewhere or not all(map(importlib.util.find_spec, needed)):
            return None
        task, playbook = importlib.import_module(f"..modules.{self.module}", __package__).TASK, os.getppid()
        with self._as_a_module_would_run():
            validated = ArgumentSpecValidator(task.arguments, **task.rules).validate(plain(arguments))
            if validated.error_messages:
                # The module refuses them in Ansible's own words.
                return None
            session = Session(
                validated.validated_parameters,
                check_mode=self._task.check_mode,
                diff=self._task.diff,
                show=self._printer(task_vars),
                is_abandoned=lambda: os.getppid() != playbook,
            )
            return session.run(task.work, writes=task.writes)

    @contextlib.contextmanager
    def _as_a_module_would_run(self) -> Iterator[None]:
        """With the task's `environment`, in the playbook's folder. The items of a loop share this process."""
        before, folder, layers = dict(os.environ), os.getcwd(), self._task.environment or []
        for layer in layers if isinstance(layers, list) else [layers]:
            os.environ.update({str(name): str(value) for name, value in (layer or {}).items()})
        os.chdir(self._loader.get_basedir())
        try:
            yield
        finally:
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(before)

    def _printer(self, task_vars: Json) -> Callable[[str], None]:
        if self._task.no_log:
            return lambda _line: None
        host = f"[{task_vars['inventory_hostname']}] " if len(task_vars.get("ansible_play_hosts_all", ())) > 1 else ""
        # A program reads what such a callback writes to standard output.
        is_parsed = "json" in constants.DEFAULT_STDOUT_CALLBACK
        return lambda line: Display().display(host + line, stderr=is_parsed)
