"""The control node's side of a module: finds its files there, and runs the engine there too where it can."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator, Mapping

from ansible import constants
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._ansible.garbage import rare_collections
from ..module_utils._ansible.session import Session
from ..module_utils._ansible.task import Task
from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ..module_utils._ray.package import pack
from ._plain import plain
from ._repository import with_sources
from ._source import locate, locate_folder, read_source, users_folders

_DEPENDENCIES = ("kubernetes", "urllib3", "websocket")


class RayAction(ActionBase):  # type: ignore[misc]
    module = ""

    def run(self, tmp: None = None, task_vars: Json | None = None) -> Json:
        # Not on the class: ansible-core 2.15 sets it anew on each instance.
        self._supports_async = True
        self._contents: dict[str, bytes] = {}
        super().run(tmp, task_vars)
        is_async = bool(self._task.async_val) and not self._connection.has_native_async
        result: Json = {}
        try:
            # Compiling the engine would otherwise set off collections of all that Ansible has loaded.
            with rare_collections():
                variables = task_vars or {}
                module, arguments = self.call(variables)
                arguments = self._with_local_files(module, self._with_approval(module, arguments, variables))
                result = self._run_here(module, arguments, variables) or self._execute_module(
                    module_name=f"rayops.k8s.{module}",
                    module_args=self._with_copies(arguments),
                    task_vars=task_vars,
                    wrap_async=is_async,
                )
        except RayOpsError as error:
            return {"failed": True, "changed": False, "msg": str(error)}
        finally:
            # An async module that has started still needs its files, and Ansible removes them when it ends.
            if not (is_async and result):
                self._remove_tmp_path(self._connection._shell.tmpdir)
        # ansible-core 2.19 echoes the arguments at -vvv, and a manifest may hold credentials.
        result["invocation"] = {}
        if self._task.no_log and result.get("warnings"):
            # Ansible prints warnings whatever no_log says.
            result["warnings"] = ["no_log hides this task's warnings."]
        return result

    def call(self, _variables: Json) -> tuple[str, Json]:
        """The module to run, and its arguments."""
        return self.module, dict(self._task.args)

    @property
    def _is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    def _with_approval(self, module: str, arguments: Json, variables: Json) -> Json:
        """In a workflow that requires an approval, the digest is that of the artifact which its preview has left."""
        required = self._templar.template(variables.get("ray_approval_required") or False)
        if self._task.check_mode or not boolean(required) or "approved_plan" not in task_of(module).arguments:
            return arguments
        # Not as a template, since it quotes the manifest.
        plan = variables.get("ray_fleet", {}).get(variables["inventory_hostname"], variables).get("ray_plan")
        if not (isinstance(plan, Mapping) and plan.get("digest")):
            raise RayOpsError(
                "ray_approval_required is set, and no preview has left its plan in ray_plan. Nothing was changed. "
                "Launch the workflow from its start."
            )
        return {**arguments, "approved_plan": plan["digest"]}

    def _with_local_files(self, module: str, given: Json) -> Json:
        """The arguments with the paths as the control node finds them."""
        arguments, folders = dict(given), self._task.get_search_path()
        if module == "ray_apply":
            arguments = with_sources(given, self._loader, folders)
        elif given.get("src"):
            arguments["src"] = locate(self._loader, folders, str(given["src"]))
            self._read(arguments["src"])
        if "search_path" in task_of(module).arguments and given.get("search_path") is None:
            arguments["search_path"] = users_folders(folders) if self._is_local else []
        if "working_dir" in task_of(module).arguments:
            folder = (
                None if given.get("state") in ("absent", "stopped", "promoted", "aborted") else given.get("working_dir")
            )
            arguments["working_dir"] = locate_folder(self._loader, folders, str(folder)) if folder else None
        return arguments

    def _read(self, path: str) -> bytes:
        """Once, since it may be a pipe."""
        if path not in self._contents:
            self._contents[path] = read_source(self._loader, path)
        return self._contents[path]

    def _with_copies(self, given: Json) -> Json:
        """For a module's own process, which has no Vault password and may be another user's or another host's."""
        arguments = dict(given)
        if given.get("working_dir") and not self._is_local:
            runtime_env = given.get("runtime_env")
            excludes = runtime_env.get("excludes", ()) if isinstance(runtime_env, dict) else ()
            arguments["working_dir"] = self._copy("working_dir.zip", pack(given["working_dir"], excludes))
        if isinstance(given.get("src"), list):
            if given["src"] and not self._is_local:
                raise RayOpsError("src is read on the control node. Set delegate_to: localhost, or give definition.")
        elif given.get("src"):
            arguments["src"] = self._copy("src", self._read(given["src"]))
        return arguments

    def _copy(self, name: str, content: bytes) -> str:
        shell = self._connection._shell
        path: str = shell.join_path(shell.tmpdir or self._make_tmp_path(), name)
        self._transfer_data(path, content)
        self._fixup_perms2((shell.tmpdir, path))
        return path

    def _run_here(self, module: str, arguments: Json, task_vars: Json) -> Json | None:
        """A module prints nothing until it ends, and Ansible packs it anew on each run. None if it has to be used."""
        is_elsewhere = not self._is_local or self._connection.become or self._task.async_val
        if is_elsewhere or not all(map(importlib.util.find_spec, _DEPENDENCIES)):
            return None
        task, playbook = task_of(module), os.getppid()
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
                read_file=self._read,
            )
            return task.run(session)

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


def task_of(module: str) -> Task:
    task: Task = importlib.import_module(f"..modules.{module}", __package__).TASK
    return task
