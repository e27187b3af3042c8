"""What the modules for RayJobs and RayServices share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._keeper.install import plan_keeper_with
from .._reconcile.workload import ClusterOptions
from .options import given_keeper, given_settings


def cluster_options(params: Mapping[str, Any], timeout: float) -> ClusterOptions:
    return ClusterOptions(given_settings(params), given_keeper(params), params["record"], plan_keeper_with, timeout)
