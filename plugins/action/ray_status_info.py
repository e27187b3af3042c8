"""The control node's side of the module ray_status_info."""

from __future__ import annotations

from ..plugin_utils._compiled import RayAction


class ActionModule(RayAction):
    module = "ray_status_info"
