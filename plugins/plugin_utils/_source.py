"""Finds and reads a user's file on the control node, the same way for every plugin."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._common.errors import RayOpsError

_COLLECTION = Path(__file__).resolve().parents[2]
#: Far above the loader's own limit, which gives the message; this only keeps a wrong file out of memory.
_MOST_BYTES_READ = 32 * 2**20


def locate(loader: Any, search_path: list[str], path: str) -> str:
    """Ansible's own search path first, then the folder that ansible-playbook was started in."""
    try:
        return str(loader.path_dwim_relative_stack(search_path, "files", os.path.expanduser(path)))
    except AnsibleError:
        if os.path.exists(path):
            return os.path.abspath(path)
    raise RayOpsError(
        f"On the control node there is no file {path} beside the playbook, in a files folder or in the current "
        "folder. Correct the path."
    )


def locate_folder(loader: Any, search_path: list[str], path: str) -> str:
    """As `locate`, but `.` never means the folder of one of this collection's own roles or playbooks."""
    users = [folder for folder in search_path if not _is_shipped(folder)]
    if _is_shipped(loader.get_basedir()) and not users and os.path.exists(path):
        return os.path.abspath(path)
    return locate(loader, users, path)


def users_folders(search_path: list[str]) -> list[str]:
    """Where a relative path may start that is found only once the manifest has been read."""
    users = [folder for folder in search_path if not _is_shipped(folder)]
    return [*(path for folder in users for path in (folder, os.path.join(folder, "files"))), os.getcwd()]


def _is_shipped(folder: str) -> bool:
    return any(Path(folder).resolve().is_relative_to(_COLLECTION / name) for name in ("roles", "playbooks"))


def read_source(loader: Any, path: str) -> bytes:
    """The file's bytes, decrypted if it is in Ansible Vault."""
    if os.path.isdir(path):
        raise RayOpsError(f"src {path} is a folder. Give the path of a manifest file.")
    try:
        readable = loader.get_real_file(path, decrypt=True)
        try:
            with open(readable, "rb") as file:
                return file.read(_MOST_BYTES_READ)
        finally:
            loader.cleanup_tmp_file(readable)
    except (AnsibleError, OSError) as error:
        raise RayOpsError(f"Cannot read src {path}: {error}") from None
