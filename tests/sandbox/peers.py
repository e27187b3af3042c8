"""KubeRay's operator and Kueue, which Go builds from their modules, their CRDs, and those of Gateway API."""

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


def gateway_crds() -> Path:
    """The folder with those of Gateway API's standard channel."""

    def fetch(folder: Path) -> None:
        (folder / "crds").symlink_to(_source("sigs.k8s.io/gateway-api@v1.6.3", folder) / "config/crd/standard")

    return cached("gateway-api-v1.6.3", fetch) / "crds"


def _source(module: str, folder: Path) -> Path:
    if not shutil.which("go"):
        raise SandboxError(f"Fetching {module} needs Go. Install it, and put `go` on the PATH.")
    return Path(json.loads(run("go", "mod", "download", "-json", module, cwd=folder))["Dir"])


def _install(name: str, module: str, command: str, version: str) -> Peer:
    def build(folder: Path) -> None:
        source = _source(f"{module}@{version}", folder)
        progress(f"building {name} {version}, which takes some minutes")
        run("env", f"GOBIN={folder}", "go", "install", f"{module}{command}@{version}", cwd=folder, timeout=3000)
        (folder / "config").symlink_to(source / "config")

    folder = cached(f"{name}-{version}", build)
    return Peer(folder / name, folder / "config")
