"""A group's Pod spec: the user's template with what Ray needs added."""

from __future__ import annotations

import copy

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..auth import add_auth
from ..ports import container_ports
from .autoscaler import add_autoscaler
from .avoided_nodes import avoid_nodes
from .collector import add_collector
from .command import add_command
from .environment import add_environment
from .fault_tolerance import add_fault_tolerance
from .probes import add_probes
from .self_drain import add_self_drain
from .serving import add_serving
from .shared_memory import add_shared_memory
from .tls import add_tls
from .wait_for_gcs import add_wait_for_gcs


def render_pod_spec(spec: ClusterSpec, group: GroupSpec) -> Json:
    pod_spec = copy.deepcopy(group.pod_spec)
    pod_spec["containers"][0]["ports"] = container_ports(group)
    # A step reaches the containers that earlier ones added. Whatever a step reads from the
    # manifest must also be in `revision_inputs`.
    add_wait_for_gcs(pod_spec, spec, group)
    add_auth(pod_spec, spec)
    add_autoscaler(pod_spec, spec, group)
    add_collector(pod_spec, spec, group)
    add_fault_tolerance(pod_spec, spec, group)
    add_serving(pod_spec, spec, group)
    add_environment(pod_spec, spec, group)
    add_tls(pod_spec, spec, group)
    add_command(pod_spec, spec, group)
    add_shared_memory(pod_spec, spec, group)
    add_probes(pod_spec, spec, group)
    add_self_drain(pod_spec, spec, group)
    avoid_nodes(pod_spec, spec)
    return pod_spec
