"""Configuration files and command lines of the programs that make a node."""

import json
from pathlib import Path

from tests.sandbox import cgroups
from tests.sandbox.cache import cache_dir
from tests.sandbox.image import PAUSE_IMAGE, RECIPE
from tests.sandbox.isolation import BRIDGE, NODE_ADDRESS, POD_NETWORK

CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
# These let it run inside a container or a small virtual machine, where root has fewer rights.
CRI_WITH_FEWER_RIGHTS = "restrict_oom_score_adj = true\ndisable_apparmor = true\ndisable_hugetlb_controller = true"


def containerd(folder: Path, network_plugins: Path) -> list[str]:
    addresses = {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isGateway": True, "hairpinMode": True, "ipam": addresses}
    (folder / "cni").mkdir()
    (folder / "cni/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))
    (folder / "containerd.toml").write_text(f"""\
version = 2
# In the cache, so that images are imported only once.
root = "{cache_dir() / f"image-{RECIPE}-store"}"
# This one would create /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
{CRI_WITH_FEWER_RIGHTS}
cni = {{ bin_dir = "{network_plugins}", conf_dir = "{folder / "cni"}" }}
""")
    return ["containerd", "--config=containerd.toml"]


def kubelet(folder: Path) -> list[str]:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": NODE_ADDRESS,
        "authentication": {"x509": {"clientCAFile": str(folder / "ca.crt")}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
        "cgroupRoot": f"/{cgroups.name()}",
        "volumePluginDir": str(folder / "volume-plugins"),
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        # Pods learn nothing of the host's name servers.
        "resolvConf": "",
        "failSwapOn": False,
        # A collected image could not be pulled again, and a developer's full disk should evict nothing.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "100Mi"},
        "maxPods": 500,
        "featureGates": {"KubeletCrashLoopBackOffMax": True},
        "crashLoopBackOff": {"maxContainerRestartPeriod": "5s"},
    }
    (folder / "kubelet.json").write_text(json.dumps(config))
    return [
        "kubelet",
        "--config=kubelet.json",
        "--kubeconfig=component.kubeconfig",
        f"--root-dir={folder / 'kubelet'}",
        f"--node-ip={NODE_ADDRESS}",
    ]


def kube_proxy() -> list[str]:
    # Where bridged packets bypass iptables, replies return through the node only if the request was masqueraded.
    masquerade = not Path("/proc/sys/net/bridge/bridge-nf-call-iptables").exists()
    return [
        "kube-proxy",
        "--kubeconfig=component.kubeconfig",
        f"--cluster-cidr={POD_NETWORK}",
        f"--masquerade-all={str(masquerade).lower()}",
        # Zero leaves the kernel's connection tracking settings as they are.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ]


def coredns(folder: Path) -> list[str]:
    (folder / "Corefile").write_text(f"""\
. {{
    bind {NODE_ADDRESS}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig component.kubeconfig sandbox
        ttl 1
    }}
}}
""")
    return ["coredns", "-conf=Corefile"]
