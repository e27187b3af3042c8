"""The control node's side of the modules that take a `working_dir` from it."""

from __future__ import annotations

from ..module_utils._common.objects import Json
from ..module_utils._ray.package import pack
from ._action import RayAction
from ._source import locate_folder, users_folders


class JobAction(RayAction):
    def prepare(self, arguments: Json) -> Json:
        is_local = self._connection.transport == "local"
        folders = users_folders(self._task.get_search_path()) if is_local else []
        arguments = {**super().prepare(arguments), "_search_path": folders}
        if not arguments.get("working_dir") or arguments.get("state") in ("absent", "stopped"):
            return {**arguments, "working_dir": None}
        folder = locate_folder(self._loader, self._task.get_search_path(), str(arguments["working_dir"]))
        if is_local:
            return {**arguments, "working_dir": folder}
        runtime_env = arguments.get("runtime_env")
        excludes = runtime_env.get("excludes", ()) if isinstance(runtime_env, dict) else ()
        shell = self._connection._shell
        remote = shell.join_path(shell.tmpdir or self._make_tmp_path(), "working_dir.zip")
        self._transfer_data(remote, pack(folder, excludes))
        self._fixup_perms2((shell.tmpdir, remote))
        return {**arguments, "working_dir": remote}
