"""The control node's side of the module ray_job."""

from __future__ import annotations

from ..plugin_utils._compiled import JobAction


class ActionModule(JobAction):
    module = "ray_job"
