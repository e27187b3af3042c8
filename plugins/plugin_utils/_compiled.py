"""The action plugins' base classes, imported so that Python keeps the engine's bytecode.

Ansible's importer compiles all that it finds under `ansible_collections` anew in every task, which takes the engine
half a second. Under a name of its own, the same folder is left to Python's importer. An action plugin imports
nothing else of the collection, or it would have a second copy of each class.
"""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING

_NAME = "_rayops_k8s_plugins"

if TYPE_CHECKING:
    from ._action import RayAction
    from ._roles import RoleAction
else:
    _spec = importlib.machinery.ModuleSpec(_NAME, None, is_package=True)
    _spec.submodule_search_locations = [str(Path(__file__).resolve().parents[1])]
    sys.modules.setdefault(_NAME, importlib.util.module_from_spec(_spec))
    with importlib.import_module(f"{_NAME}.module_utils._ansible.garbage").rare_collections():
        RayAction = importlib.import_module(f"{_NAME}.plugin_utils._action").RayAction
        RoleAction = importlib.import_module(f"{_NAME}.plugin_utils._roles").RoleAction

__all__ = ["RayAction", "RoleAction"]
