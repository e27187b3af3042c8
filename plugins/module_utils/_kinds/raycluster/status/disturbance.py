"""What runs on the Pods that would go, and what would become of it."""

from __future__ import annotations

from ...._common.words import listed
from ...._engine.context import Context
from ...._engine.plan import Item
from ...._engine.plan_items import title_of
from ...._ray.activity import running_jobs
from ...._ray.dashboard import Dashboard
from ...._ray.nodes import Activity
from ...._ray.state import ask_ray
from ...._render.ports import dashboard_port
from ..edit.losses import ended_work
from ..observe.snapshot import Snapshot
from ..plan.model import Policy
from ..steps.reconcile import Pass


def warn_of_lost_work(context: Context, snapshot: Snapshot) -> None:
    """For when the head goes."""
    if work := _activity(context, snapshot, ends=True).busy_with:
        context.plan.add(ended_work(snapshot.record, work))
        context.warnings.append(f"Running now, and ended with the head: {listed(work, 10)}.")


def warn_of_disturbance(context: Context, forecast: Pass, policy: Policy) -> None:
    plan, snapshot = forecast.plan, forecast.snapshot
    going = [pod for pod, _ in plan.delete if pod.ray_running]
    end = "removes it by force" if policy.force else "fails"
    blocked = [f"{step.pod.name} ({step.obstacle})" for step in plan.held if step.obstacle]
    lines = (
        [f"As things are, a real run waits for {listed(blocked, 3)}, and {end} at drain_timeout."] if blocked else []
    )
    drained = {step.pod.name for steps in (plan.drain, plan.held) for step in steps}
    nodes, work = (forecast.ray.nodes, forecast.ray.work) if drained else (None, None)
    loads = {name: work.on(nodes.by_pod[name]) for name in drained & nodes.by_pod.keys()} if nodes and work else {}
    if busy := sorted(f"{name} ({listed(load.tasks, 3)})" for name, load in loads.items() if load.tasks):
        lines.append(f"A real run drains {listed(busy, 3)} and waits for that work to end; at drain_timeout it {end}.")
    context.warnings += lines
    if policy.force and lines:
        context.plan.add(ended_work(snapshot.record, _activity(context, snapshot, ends=True).busy_with))
    if any(pod.is_head for pod in going):
        warn_of_lost_work(context, snapshot)
    elif going and (jobs := running_jobs(_activity(context, snapshot).jobs)):
        lost = "" if all(pod.name in drained for pod in going) else "; what it runs on those that go undrained is lost"
        left = "the workers that remain" if forecast.spec.worker_pods else "no worker, so new tasks may wait for one"
        context.warnings.append(f"Running now: {listed(jobs)}. That goes on with {left}{lost}.")


def _activity(context: Context, snapshot: Snapshot, *, ends: bool = False) -> Activity:
    """`ends` if the run is to end whatever runs."""
    head, record = snapshot.pods.head, snapshot.record
    if not head or not head.ray_ready:
        return Activity()
    ray = ask_ray(Dashboard(context.client, head, dashboard_port(record.spec)))
    if ray.activity is None:
        context.plan.add(
            [Item(title_of(record), "may have work, of which Ray does not tell", ends_work=True)] if ends else ()
        )
        context.notes.append(f"This run cannot say which jobs run on RayCluster {record.name}: {ray.failure}")
    return ray.activity or Activity()
