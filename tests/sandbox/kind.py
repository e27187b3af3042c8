"""The full sandbox where the native one cannot run: kind, by default with the public images."""

import base64
import json
import os
import shutil
from pathlib import Path

import yaml

from tests.sandbox import components
from tests.sandbox.cache import cache_dir
from tests.sandbox.cluster import Cluster
from tests.sandbox.commands import progress, run, wait_until
from tests.sandbox.credentials import write_kubeconfig
from tests.sandbox.errors import SandboxError
from tests.sandbox.image import RAY_VERSION, qualified, ray_image
from tests.sandbox.tools import kind_bin

NAME = "rayops-k8s"
IN_NODE = ["docker", "exec", f"{NAME}-control-plane"]
MOUNT = "/etc/kubernetes/sandbox"


class KindCluster(Cluster):
    def image_for(self, version: str) -> str:
        image = ray_image(version)
        if qualified(image) not in run(*IN_NODE, "ctr", "--namespace=k8s.io", "images", "list", "--quiet").split():
            progress(f"pulling {image}")
            run(*IN_NODE, "crictl", "pull", image, timeout=3600)
        return image

    def tag(self, name: str) -> None:
        if qualified(name) != qualified(self.image):
            ctr_tag = ["ctr", "--namespace=k8s.io", "images", "tag", "--force"]
            run(*IN_NODE, *ctr_tag, qualified(self.image), qualified(name))


def folder() -> Path:
    return cache_dir() / "kind"


def obstacle() -> str | None:
    """Why it cannot run here, if so."""
    if not shutil.which("docker"):
        return "it needs Docker, which is not installed"
    try:
        run("docker", "info", timeout=30)
    except SandboxError:
        return "it needs a running Docker engine, and `docker info` fails"
    return None


def is_running() -> bool:
    return (folder() / "kubeconfig").exists() and NAME in run(kind_bin() / "kind", "get", "clusters").split()


def connect() -> KindCluster:
    return KindCluster(folder(), kind_bin())


def start(workers: int = 0) -> KindCluster:
    """Start it unless it runs already, and wait until it can run Ray."""
    if not is_running():
        stop()
        _create(workers)
    cluster = connect()
    wait_until(cluster.has_usable_accounts, "kind's controller manager", 120)
    cluster.image_for(RAY_VERSION)
    return cluster


def load(archive: str | Path) -> None:
    run(kind_bin() / "kind", "load", "image-archive", f"--name={NAME}", archive, timeout=900)


def stop() -> None:
    if folder().exists():
        run(kind_bin() / "kind", "delete", "cluster", f"--name={NAME}", f"--kubeconfig={folder() / 'kind.kubeconfig'}")
        shutil.rmtree(folder())


def _create(workers: int) -> None:
    progress("starting Kubernetes with kind")
    folder().mkdir(mode=0o700)
    (folder() / "logs").mkdir()
    # The API server appends to a log that exists. One that it created could be read only by root.
    (folder() / "logs/audit.log").touch()
    components.write_audit_policy(folder())
    (folder() / "kind.yaml").write_text(yaml.safe_dump(_config(workers)))
    options = [f"--name={NAME}", "--config=kind.yaml", "--kubeconfig=kind.kubeconfig", "--wait=5m"]
    options.append(f"--image={os.environ.get('RAYOPS_KIND_IMAGE', '')}")
    run(kind_bin() / "kind", "create", "cluster", *options, cwd=folder(), timeout=1800)
    if archive := os.environ.get("RAYOPS_KIND_ARCHIVE"):
        load(archive)

    # The tests' client takes a token, where kind hands out a client certificate.
    kubectl = [f"{kind_bin()}/kubectl", f"--kubeconfig={folder() / 'kind.kubeconfig'}", "--namespace=kube-system"]
    run(*kubectl, "create", "serviceaccount", NAME)
    binding = ["clusterrolebinding", NAME, "--clusterrole=cluster-admin", f"--serviceaccount=kube-system:{NAME}"]
    run(*kubectl, "create", *binding)
    token = run(*kubectl, "create", "token", NAME, "--duration=8760h").strip()
    cluster = yaml.safe_load((folder() / "kind.kubeconfig").read_text())["clusters"][0]["cluster"]
    (folder() / "ca.crt").write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    write_kubeconfig(folder() / "kubeconfig", cluster["server"], str(folder() / "ca.crt"), token)


def _config(workers: int) -> dict[str, object]:
    auditing = {
        "extraArgs": {
            "audit-policy-file": f"{MOUNT}/audit-policy.json",
            "audit-log-path": f"{MOUNT}/logs/audit.log",
            "audit-log-maxsize": "100000",
        },
        "extraVolumes": [{"name": "sandbox", "hostPath": MOUNT, "mountPath": MOUNT}],
    }
    node = {
        "role": "control-plane",
        "extraMounts": [{"hostPath": str(folder()), "containerPath": MOUNT}],
        "kubeadmConfigPatches": [json.dumps({"kind": "ClusterConfiguration", "apiServer": auditing})],
    }
    return {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "nodes": [node, *({"role": "worker"} for _ in range(workers))],
    }
