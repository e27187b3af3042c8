"""Builds the planner's inputs. The planner is pure, so these are plain values and not stand-ins."""

import itertools

from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.edit.changes import ClusterChange
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.observe.snapshot import Snapshot
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.plan.cluster import make_plan
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.plan.model import Policy
from ansible_collections.rayops.k8s.plugins.module_utils._ray.nodes import (
    Activity,
    Nodes,
    RayUnreachable,
    RayView,
    ServeRoom,
    Work,
)
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import Container, DrainMark, Pod, PodIndex
from ansible_collections.rayops.k8s.plugins.module_utils._render.revision import revision
from ansible_collections.rayops.k8s.plugins.module_utils._store.raycluster import ClusterRecord

NOW = 100_000.0
STARTED = NOW - 5000
_serial = itertools.count()

RUNNING = Container("ray", False, "running", started=STARTED)
STATES = {
    "ready": {"phase": "Running", "is_ready": True, "containers": (RUNNING,)},
    "unready": {"phase": "Running", "containers": (RUNNING,)},
    "starting": {"containers": (Container("ray", False, "waiting"),)},
    "unscheduled": {"node": ""},
    "failed": {"phase": "Failed"},
    "terminating": {"phase": "Running", "is_ready": True, "containers": (RUNNING,), "deletion_due": NOW + 30},
}


def record_of(manifest):
    record = ClusterChange(manifest).apply(None, PodIndex({})).record
    return ClusterRecord(record.document, 1, metadata={"uid": "record"})


def pod(record, state="ready", group="workers", **fields):
    spec, serial = record.spec, next(_serial)
    group_spec = next((one for one in (spec.head, *spec.groups) if one.name == group), spec.head)
    name = fields.pop("name", f"{group}-{serial:05}")
    base = {
        "uid": f"uid-{name}",
        "is_head": group == "headgroup",
        "group": group,
        "revision": revision(spec, group_spec),
        "node": "node",
        "ray_container": "ray",
        "created": float(serial),
        "fault_tolerant": spec.fault_tolerant,
    }
    return Pod(name, **{**base, **STATES["ready" if state == "draining" else state], **fields})._replace(
        **({"drain": DrainMark(f"node-{name}", "surplus", True)} if state == "draining" else {})
    )


def ray_with(pods, work=None, truncated=(), room=None, activity=None, **nodes):
    """Every running Pod is a live node, unless `nodes` says otherwise; None takes it off the list."""
    listed = {one.name: f"node-{one.name}" for one in pods if one.ray_running} | nodes
    by_node = {f"node-{name}": load for name, load in (work or {}).items()}
    return RayView(
        lambda: Nodes({name: node for name, node in listed.items() if node}),
        lambda: Work(by_node, "tasks" in truncated, bool({*truncated} - {"tasks"})),
        lambda: room or ServeRoom({}, {}),
        lambda: activity or Activity(),
    )


def silent_ray():
    def fail():
        raise RayUnreachable("no answer")

    return RayView(fail, fail, fail, fail)


def plan_for(record, pods, ray=None, **policy):
    """A Ready head is added unless `pods` has one."""
    pods = list(pods)
    if not any(one.is_head for one in pods):
        pods.append(pod(record, group="headgroup"))
    snapshot = Snapshot(record, PodIndex.of(pods), now=NOW)
    return make_plan(record.spec, [], snapshot, Policy(**policy), ray or ray_with(pods))


def steps(plan):
    """What happens to each Pod, by name."""
    return {
        **{step.pod.name: "hold" for step in plan.held},
        **{step.pod.name: "drain" for step in plan.drain},
        **{step.pod.name: "delete" for step in plan.delete},
    }
