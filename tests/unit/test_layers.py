"""A package of plugins/module_utils imports only those below it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "plugins/module_utils"
PREFIX = "ansible_collections.rayops.k8s.plugins.module_utils"
#: From the bottom up.
LAYERS = [
    "_common",
    "_manifest",
    "_render",
    "_kube",
    "_ray",
    "_store",
    "_diagnose",
    "_engine",
    "_kinds",
    "_keeper",
    "_ansible",
]


def upward_imports(path, source):
    """`path` is relative to ROOT."""
    package = ".".join([PREFIX, *path.parent.parts])
    allowed = LAYERS[: LAYERS.index(path.parts[0]) + 1]
    imported = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            imported += [f"{module}.{alias.name}" for alias in node.names]
    ours = [name.removeprefix(f"{PREFIX}.") for name in imported if name.startswith("ansible_collections.")]
    return [f"{path} imports {name}" for name in ours if name.partition(".")[0] not in allowed]


def test_no_import_runs_upward():
    files = {path.relative_to(ROOT): path.read_text() for path in ROOT.rglob("*.py")}
    assert {path.parts[0] for path in files} == set(LAYERS)
    assert [found for path, source in files.items() for found in upward_imports(path, source)] == []


@pytest.mark.parametrize(
    "source",
    [
        "from .._kinds.rayjob import plan",
        "from .. import _kinds",
        "from ...plugin_utils._plain import plain",
        f"import {PREFIX}._kinds",
        "if TYPE_CHECKING:\n    from .._kinds.rayjob import plan",
        "def later():\n    from .._kinds.rayjob import plan",
    ],
)
def test_an_upward_import_is_found_however_it_is_written(source):
    assert len(upward_imports(Path("_ray/drain.py"), f"from .._kube import client\n{source}")) == 1
