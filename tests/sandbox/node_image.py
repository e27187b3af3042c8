"""Builds a node image for kind from Debian's and conda-forge's packages, for a machine that reaches no registry."""

import shutil
from pathlib import Path

from tests.sandbox.cache import cached
from tests.sandbox.commands import progress, run
from tests.sandbox.image import PAUSE, RECIPE, debian_with, write_archive
from tests.sandbox.isolation import GLOBAL_SYSCTLS
from tests.sandbox.node_config import CRI_WITH_FEWER_RIGHTS
from tests.sandbox.tools import control_plane_bin, node_prefix

NODE_IMAGE = "localhost/kind-node:sandbox"
_PACKAGES = "containerd,runc,containernetworking-plugins,iptables,iproute2,procps"
_SYSTEM_PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd")
# This CoreDNS is older than kubeadm's Corefile, and there is no name server to forward to.
_COREFILE = ". {\n    health\n    ready\n    kubernetes cluster.local in-addr.arpa {\n        ttl 1\n    }\n}\n"
_COREDNS = {"Entrypoint": ["sh", "-c", "exec coredns -conf /Corefile"]}


def node_archive() -> Path:
    def build(folder: Path) -> None:
        debian, tools = debian_with(_PACKAGES, "debian-for-nodes"), control_plane_bin()
        progress("building kind's node image (once)")
        version = run(tools / "kubeadm", "version", "--output=short").strip()
        names = run(tools / "kubeadm", "config", "images", "list", f"--kubernetes-version={version}").split()
        pause = next(name for name in names if "/pause:" in name)

        programs = [*(tools / name for name in _SYSTEM_PROGRAMS), node_prefix() / "bin/coredns"]
        system = _layer(folder / "system", programs, {"Corefile": _COREFILE})
        settings = {name: PAUSE if name == pause else _COREDNS if "/coredns:" in name else {} for name in names}
        write_archive(folder, settings, [debian, system])

        files: dict[str, str | Path] = {
            "kind/version": version,
            # kind applies this. The routes that a node sets itself need no agent.
            "kind/manifests/default-cni.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: no-network-agent}}",
            "kind/images.tar": folder / "image.tar",
            "kind/global-sysctls": "\n".join([*GLOBAL_SYSCTLS, ""]),
            "kind/boot.sh": Path(__file__).with_name("node_boot.sh"),
            "etc/containerd/config.toml": _containerd_config(pause),
        }
        node = _layer(folder / "node", [tools / name for name in ("kubeadm", "kubelet", "kubectl")], files)
        write_archive(folder, {NODE_IMAGE: {"Entrypoint": ["bash", "/kind/boot.sh"]}}, [debian, node])
        for layer in (system, node):
            layer.unlink()

    return cached(f"image-{RECIPE}-kind-node", build) / "image.tar"


def _layer(root: Path, programs: list[Path], files: dict[str, str | Path]) -> Path:
    for name, content in {**{f"usr/local/bin/{program.name}": program for program in programs}, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, root / name)
        else:
            (root / name).write_text(content)
    run("tar", "--create", "--mode=a+rX", "--file", root.with_suffix(".tar"), "--directory", root, ".", timeout=600)
    shutil.rmtree(root)
    return root.with_suffix(".tar")


def _containerd_config(pause: str) -> str:
    return f"""\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
{CRI_WITH_FEWER_RIGHTS}
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/etc/cni/net.d" }}
# kind reads the snapshotter's name from here when it loads an image.
containerd = {{ snapshotter = "overlayfs" }}
"""
