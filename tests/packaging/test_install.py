"""Each way to install the collection gives all of the product and nothing else."""

import sys
from pathlib import Path

import pytest

from tests.support.clusters import is_ready, pods
from tests.support.commands import run_in
from tests.support.packages import COLLECTION, galaxy_install, without_checkout
from tests.support.playbooks import PROJECT_ROOT

CODE = ["meta", "playbooks", "plugins", "roles"]
SHIPPED = {
    *CODE,
    *("docs", "examples", "extensions", "CHANGELOG.md", "LICENSE", "README.md"),
    *("FILES.json", "MANIFEST.json", "galaxy.yml", "requirements.txt"),
}


def from_tarball(request, folder):
    galaxy_install(folder, request.getfixturevalue("tarball"))


def from_git(request, folder):
    """From a repository of the working tree as it is now, which HEAD may not be."""
    repository = request.getfixturevalue("tmp_path_factory").mktemp("git") / "collection.git"
    run_in(folder, "git", "init", "--bare", repository)
    git = ["git", f"--git-dir={repository}", f"--work-tree={PROJECT_ROOT}"]
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgSign=false"]
    run_in(folder, *git, "add", "--all", cwd=PROJECT_ROOT)
    run_in(folder, *git, *author, "commit", "--message=Snapshot", cwd=PROJECT_ROOT)
    galaxy_install(folder, f"git+file://{repository}")


def from_wheel(request, folder):
    options = ["--no-index", "--no-deps", "--no-compile", f"--target={folder}"]
    run_in(folder, sys.executable, "-m", "pip", "install", *options, request.getfixturevalue("wheel"))


def code_in(root: Path) -> set[Path]:
    files = (path.relative_to(root) for name in CODE for path in (root / name).rglob("*") if path.is_file())
    return {path for path in files if "__pycache__" not in path.parts}


@pytest.mark.usefixtures("kubelet")
@pytest.mark.parametrize("install", [from_tarball, from_git, from_wheel])
def test_an_installed_copy_is_complete_and_deploys(install, request, tmp_path, kube, editor):
    install(request, tmp_path)
    root = tmp_path / COLLECTION
    assert {path.name for path in root.iterdir()} <= SHIPPED
    assert not [name for name in ("extensions/molecule", "playbooks/collections") if (root / name).exists()]
    assert not [path for path in root.rglob("*") if path.is_symlink() or path.name == "__pycache__"]
    assert code_in(root) == code_in(PROJECT_ROOT) - {Path("playbooks/ray.yml")}

    variables = "raycluster_name=demo raycluster_image=rayproject/ray:test raycluster_workers=2"
    env = {**without_checkout(tmp_path), "KUBECONFIG": editor.kubeconfig}
    done = run_in(tmp_path, "ansible-playbook", "rayops.k8s.deploy_raycluster", "-vvv", "-e", variables, env=env)
    assert f"task path: {root}/roles/raycluster/" in done.stdout
    assert not list(root.glob("plugins/**/__pycache__")), "`ansible-galaxy collection verify` would report these"
    assert [is_ready(pod) for pod in pods(kube)] == [True] * 3
