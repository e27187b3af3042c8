"""What happened in a world, for a person to read."""

import hashlib
import json
import math
import re

from tests.simulation.cluster.kubelet import image_of, is_ready
from tests.simulation.records import record_in

_TELLING = re.compile(
    r'"(?:image|entrypoint|schedule)": "([^"]+)"|import_path\W+(\w+)|'
    r'("replicas": \d+|"backoffLimit": \d+|"\w+Delete\w+|"suspend": true)'
)


def history(world, *, with_requests=False):
    lines = [*world.notes, *_runs(world), *_ray(world)]
    lines += [(change.time, line) for change in world.store.changes if (line := _change(change, with_requests))]
    if with_requests:
        lines += [
            (one.time, f"    {one.actor.name} {one.method} {one.path} {one.status}") for one in world.network.requests
        ]
    return [f"{time:8.3f} {line}" for time, line in sorted(lines, key=lambda entry: entry[0])]


def fingerprint(world):
    """Differs unless every request was the same, at the same time and with the same answer."""
    requests = [
        (one.time, one.actor.name, one.method, one.path, one.body, one.status) for one in world.network.requests
    ]
    return hashlib.sha256(repr(requests).encode()).hexdigest()[:16]


def _runs(world):
    for run in world.runs:
        options = {key: value for key, value in run.options.items() if key != "definition"}
        found = _TELLING.findall(json.dumps(run.options.get("definition", {})))
        asked = " | ".join(dict.fromkeys("".join(parts).replace('"', "") for parts in found))
        yield run.start, f"{run.actor.name} {'previews' if run.is_preview else 'runs'} {run.module} [{asked}] {options}"
        if run.result:
            outcome = f"fails: {' '.join(run.message.split())[:240]}" if run.has_failed else "succeeds"
            yield run.end, f"{run.actor.name} {outcome}"


def _ray(world):
    for one in world.ray.jobs:
        yield one.time, f"{one.actor.name} submits {one.mark} to {one.head.cluster}"
        if one.end < math.inf:
            yield one.end, f"Ray's job {one.mark} is {'lost' if one.job.status == 'RUNNING' else one.job.status}"
    for one in world.ray.loadings:
        if one.actor:
            yield one.time, f"{one.actor.name} sends {one.version} to {one.cluster}"
        elif one.version:
            yield one.time, f"{one.version} is {one.status} on {one.cluster}"


def _change(change, in_full):
    before, after = (_summary(obj) for obj in (change.before, change.after))
    if change.plural == "events" or (not in_full and before == after):
        return ""
    who = change.actor.name if change.actor else "Kubernetes"
    verb = "removes" if not change.after else "changes" if change.before else "creates"
    return f"{who} {verb} {change.object['kind']} {change.object.name} {after or ''}".rstrip()


def _summary(obj):
    """None for what is not worth a line."""
    if record := record_in(obj):
        state = record.state
        facts = {key: state.get(key) for key in ("deleting", "attempt", "stopping", "active", "pending", "cleaned")}
        facts |= {key: record.status.get(key) for key in ("jobDeploymentStatus", "jobStatus", "reason") if record.phase}
        facts |= {
            "generation": record.generation,
            "suspend": record.spec.get("suspend"),
            "retired": list(state.get("retired", ())),
            "idle": bool(state.get("idle_suspension")),
            "outcome": state.get("outcomes", {}).get(str(state.get("revision", {}).get("revision", 1))),
            "operation": ",".join(one["phase"] for one in state.get("operations", {}).values()),
        }
        return " ".join(f"{key}={value}" for key, value in facts.items() if value)
    if obj and obj["kind"] == "Pod":
        return f"{image_of(obj)} {'terminating' if obj.is_terminating else 'ready' if is_ready(obj) else ''}"
    if obj and obj.name.endswith("-serve-svc"):
        return f"selects {obj['spec']['selector'].get('ray.io/cluster')}"
    return "" if obj and obj["kind"] in ("ConfigMap", "Deployment") else None
