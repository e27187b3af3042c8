"""Building the collection, and installing it where the checkout cannot be seen."""

from pathlib import Path

from tests.support.commands import run_in
from tests.support.playbooks import PROJECT_ROOT

COLLECTION = "ansible_collections/rayops/k8s"


def make(folder: Path, *arguments: str) -> str:
    # The tests run from .venv, which must not be rebuilt under them.
    return run_in(folder, "make", "--assume-old=.venv/.installed", *arguments, cwd=PROJECT_ROOT).stdout


def without_checkout(folder: Path) -> dict[str, str]:
    """The environment in which Ansible finds collections only in `folder`, and not the editable install."""
    return {"ANSIBLE_COLLECTIONS_PATH": str(folder), "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false"}


def galaxy_install(folder: Path, source: str | Path) -> Path:
    # --force, because ansible-galaxy counts the editable install as this one.
    command = ["ansible-galaxy", "collection", "install", "--force", "--offline", f"--collections-path={folder}"]
    run_in(folder, *command, source, env=without_checkout(folder))
    return folder / COLLECTION
