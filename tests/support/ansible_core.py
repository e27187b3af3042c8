"""Older releases of ansible-core, each with no more than a stock execution environment is sure to have."""

import hashlib
import os
import sys
from pathlib import Path

from tests.sandbox import tools
from tests.sandbox.cache import cached
from tests.sandbox.commands import progress, run

VENV_BIN = Path(sys.executable).parent
# Series -> the oldest Python that it runs on in an image, and a client of that image's age.
STOCK = {
    "2.15": ("3.9", ["ansible-core==2.15.13", "ansible-runner==2.4.0", "kubernetes==26.1.0"]),
    "2.16": ("3.11", ["ansible-core==2.16.20", "ansible-runner==2.4.3", "kubernetes==30.1.0"]),
    "2.18": ("3.11", ["ansible-core==2.18.19", "ansible-runner==2.4.3", "kubernetes==33.1.0"]),
}


def stock_bin(series: str) -> Path:
    version, packages = STOCK[series]

    def install(folder: Path) -> None:
        progress(f"installing ansible-core {series}")
        python = tools.python_bin(version) / f"python{version}"
        run(python, "-m", "venv", "--without-pip", folder)
        target = ["--python", folder / "bin/python", "--compile-bytecode"]
        run(VENV_BIN / "uv", "pip", "install", "--quiet", *target, *packages, timeout=900)

    digest = hashlib.sha256(repr(STOCK[series]).encode()).hexdigest()[:8]
    return cached(f"ansible-core-{series}-{digest}", install) / "bin"


def ansible_bin() -> Path:
    """The programs that tests run: those of the series in RAYOPS_ANSIBLE, or else this venv's."""
    series = os.environ.get("RAYOPS_ANSIBLE")
    return stock_bin(series) if series else VENV_BIN
