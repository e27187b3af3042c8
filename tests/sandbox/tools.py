"""The programs that the sandbox runs, from conda-forge and from the host's Debian archive."""

import asyncio
import shutil
from pathlib import Path

from tests.sandbox.cache import cache_dir, cached, locked
from tests.sandbox.commands import SYSTEM_PATH, progress, run
from tests.sandbox.errors import SandboxError

KUBERNETES_VERSION = "1.34"
# Program -> Debian package. None of these brings a service or changes a setting.
HOST_PROGRAMS = {"debootstrap": "debootstrap", "iptables": "iptables", "ip": "iproute2", "conntrack": "conntrack"}
DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


def control_plane_bin() -> Path:
    specs = [f"kubernetes-server {KUBERNETES_VERSION}.*", f"kubernetes-client {KUBERNETES_VERSION}.*", "etcd 3.*"]
    return _from_conda_forge(f"kubernetes-{KUBERNETES_VERSION}", specs) / "bin"


def node_prefix() -> Path:
    return _from_conda_forge("node-tools", ["runc", "cni-plugins", "coredns"])


def kind_bin() -> Path:
    # Pinned, because the form of the kubeadm patch that turns auditing on depends on the release.
    specs = ["kubernetes-kind 0.31.*", f"kubernetes-client {KUBERNETES_VERSION}.*"]
    return _from_conda_forge("kind-tools", specs) / "bin"


def actionlint_bin() -> Path:
    return _from_conda_forge("actionlint", ["actionlint 1.*"]) / "bin"


def prometheus_bin() -> Path:
    return _from_conda_forge("prometheus", ["prometheus 2.*"]) / "bin"


def python_bin(version: str) -> Path:
    return _from_conda_forge(f"python-{version}", [f"python {version}.*"]) / "bin"


def promtool_bin() -> Path:
    """conda-forge's Prometheus comes without it."""
    return _from_debian("prometheus", "promtool")


def containerd_bin() -> Path:
    """Unpacked rather than installed: the package would start a service, and it conflicts with Docker's."""
    return _from_debian("containerd", "containerd")


def docker_bins() -> list[Path]:
    """From Debian 13, unpacked. Debian 12's engine starts no privileged container where root lacks a capability."""

    def unpack(folder: Path) -> None:
        progress("downloading Docker")
        containerd_bin()  # It has brought apt's list of mirrors up to date.
        mirror = run("apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
        if not mirror:
            raise SandboxError("A private Docker engine needs Debian. On this system, install Docker and start it.")
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "sources.list").write_text(f"deb [signed-by={DEBIAN_KEYS}] {mirror[0]} trixie main\n")
        private = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
        apt = ["apt-get", *(f"--option=Dir::{name}={folder / path}" for name, path in private.items())]
        run(*apt, "update", timeout=600)
        run(*apt, "download", "docker.io", "docker-cli", cwd=folder, timeout=600)
        for package in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
            package.unlink()
        shutil.rmtree(folder / "lists")

    folder = cached("docker", unpack)
    return [folder / "usr/bin", folder / "usr/sbin"]


def install_host_programs() -> None:
    with locked("apt"):
        missing = [package for name, package in HOST_PROGRAMS.items() if not shutil.which(name, path=SYSTEM_PATH)]
        if missing:
            progress(f"installing {', '.join(missing)} with apt-get")
            run("apt-get", "update", timeout=600)
            run("apt-get", "install", "--yes", "--no-install-recommends", *missing, timeout=900)


def _from_debian(source: str, name: str) -> Path:
    """The folder of programs in the package `source`, which is wanted for the one with that name."""

    def unpack(folder: Path) -> None:
        progress(f"downloading {name}")
        with locked("apt"):
            run("apt-get", "update", timeout=600)
            run("apt-get", "download", source, cwd=folder, timeout=600)
        (package,) = folder.glob("*.deb")
        run("dpkg-deb", "--extract", package, folder)
        package.unlink()

    return cached(name, unpack) / "usr/bin"


def _from_conda_forge(name: str, specs: list[str]) -> Path:
    async def solve_and_install(prefix: Path) -> None:
        import rattler  # Slow to load, and needed only once.

        downloads = cache_dir() / "conda"
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    def install(prefix: Path) -> None:
        progress(f"downloading {', '.join(specs)} from conda-forge")
        try:
            asyncio.run(asyncio.wait_for(solve_and_install(prefix), timeout=1800))
        except Exception as error:  # The errors of rattler share no base class.
            raise SandboxError(f"Could not install {', '.join(specs)} from conda-forge: {error!r}") from error

    return cached(name, install)
