"""The action role_step, through which the roles run their modules."""

from __future__ import annotations

from ..plugin_utils._compiled import RoleAction


class ActionModule(RoleAction):
    pass
