"""The control node's side of the module ray_cron_job, which takes a `working_dir` as ray_job does."""

from __future__ import annotations

from . import ray_job


class ActionModule(ray_job.ActionModule):
    module = "ray_cron_job"
