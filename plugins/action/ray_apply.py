"""The control node's side of the module ray_apply."""

from __future__ import annotations

from ..plugin_utils._compiled import RayAction


class ActionModule(RayAction):
    module = "ray_apply"
