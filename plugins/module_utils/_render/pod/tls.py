"""Mutual TLS in a Pod: the certificate, and the init container that waits until it lists the Pod's IP."""

from __future__ import annotations

import shlex

from ..._common.objects import Json
from ..._manifest.raycluster.autoscaling import AUTOSCALER
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.tls import TLS_PATH, TLS_VARIABLES, TLS_VOLUME, WAIT_FOR_CERTIFICATE, uses_tls
from ..objects.tls import node_secret_name
from .command import shell
from .containers import all_containers, default_variables, field_references, literals, mount_volume
from .limit_range import init_resources
from .python import find_python
from .sidecar import inherit_security_context
from .wait_for_gcs import WAIT_FOR_GCS

# Every Ray image has Python, but not all have openssl. In DER, an IP name is 0x87, its length and its bytes.
_PROGRAM = """
import base64, ipaddress, itertools, os, signal, sys, time

signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
address = ipaddress.ip_address(os.environ["POD_IP"])
wanted = bytes([0x87, len(address.packed)]) + address.packed
for attempt in itertools.count():
    try:
        with open(os.environ["RAY_TLS_SERVER_CERT"]) as file:
            if wanted in base64.b64decode(file.read().split("-----")[2]):
                break
    except (OSError, IndexError, ValueError):
        pass
    if attempt % 30 == 0:
        print("Waiting for a playbook run or the keeper to put %s in the certificate." % address, flush=True)
    time.sleep(1)
print("The certificate lists %s." % address)
"""


def add_tls(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    if not uses_tls(spec):
        return
    ray = pod_spec["containers"][0]
    waiter: Json = {
        "name": WAIT_FOR_CERTIFICATE,
        **{field: ray[field] for field in ("image", "imagePullPolicy") if field in ray},
        "command": shell(spec.settings.login_shell),
        "args": [f'{find_python("ipaddress")}exec "$python" -c {shlex.quote(_PROGRAM)}'],
        "env": field_references({"POD_IP": "status.podIP"}),
        "resources": init_resources(ray),
    }
    inherit_security_context(waiter, group)
    pod_spec.setdefault("initContainers", []).insert(0, waiter)

    secret = node_secret_name(spec, "head" if group.is_head else "worker")
    for container in all_containers(pod_spec):
        if container["name"] in (ray["name"], WAIT_FOR_CERTIFICATE, WAIT_FOR_GCS, AUTOSCALER):
            default_variables(container, literals(TLS_VARIABLES))
            volume = {"name": TLS_VOLUME, "secret": {"secretName": secret}}
            mount_volume(pod_spec, container, volume, TLS_PATH, read_only=True)
