"""The control node's side of the module ray_worker_group."""

from __future__ import annotations

from ..plugin_utils._compiled import RayAction


class ActionModule(RayAction):
    module = "ray_worker_group"
