"""KubeRay's operator and Kueue, which Go builds from their modules, and the CRDs that those modules hold."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.sandbox.cache import cached
from tests.sandbox.commands import progress, run
from tests.sandbox.errors import SandboxError


@dataclass(frozen=True)
class Peer:
    program: Path
    # The module's own `config` folder, with its CRDs and its webhooks.
    config: Path


def kuberay() -> Peer:
    return _install("ray-operator", "github.com/ray-project/kuberay/ray-operator", "", "v1.7.0")


def kueue() -> Peer:
    return _install("kueue", "sigs.k8s.io/kueue", "/cmd/kueue", "v0.17.0")


def _install(name: str, module: str, command: str, version: str) -> Peer:
    def build(folder: Path) -> None:
        if not shutil.which("go"):
            raise SandboxError(f"Building {name} needs Go. Install it, and put `go` on the PATH.")
        progress(f"building {name} {version}, which takes some minutes")
        run("env", f"GOBIN={folder}", "go", "install", f"{module}{command}@{version}", cwd=folder, timeout=3000)
        source = json.loads(run("go", "mod", "download", "-json", f"{module}@{version}", cwd=folder))["Dir"]
        (folder / "config").symlink_to(Path(source, "config"))

    folder = cached(f"{name}-{version}", build)
    return Peer(folder / name, folder / "config")
