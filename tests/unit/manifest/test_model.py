"""The typed view of a cluster."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.model import Settings
from tests.unit.manifest.builders import WORKER, cluster


@pytest.mark.parametrize(
    ("fields", "desired"),
    [({}, 2), ({"replicas": None}, 0), ({"minReplicas": 3}, 3), ({"maxReplicas": 1}, 1), ({"suspend": True}, 0)],
)
def test_desired_replicas(fields, desired):
    spec = cluster({f"{WORKER}.{field}": value for field, value in fields.items()})
    assert (spec.head.desired_replicas, spec.groups[0].desired_replicas) == (1, desired)


def test_settings_store_only_what_differs():
    settings = Settings.from_json({"wait_for_gcs": False, "login_shell": False, "cluster_domain": None, "other": 1})
    assert settings.to_json() == {"wait_for_gcs": False}


def test_rendering_needs_only_the_standard_library():
    modules = ("_manifest.raycluster.normalise", "_manifest.raycluster.validate", "_render.preview")
    code = "".join(f"import plugins.module_utils.{module}\n" for module in modules)
    code += "import sys; assert 'plugins.module_utils._manifest.parse' not in sys.modules"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=Path(__file__).parents[3], check=True)
