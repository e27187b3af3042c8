"""What scripted tests share."""

from tests.simulation.invariants import violations
from tests.simulation.lives import settle
from tests.simulation.machine.scheduler import EPOCH


def sends(method, path, body="", *, by=""):
    """Matches a write. `by` is "task" or "keeper"."""

    def matches(request):
        is_such = request.method == method and path in request.path and body.encode() in request.body
        return is_such and request.writes and request.actor.name.startswith(by)

    return matches


def all_ends_well(world):
    __tracebackhide__ = True
    settle(world)
    assert violations(world) == {}


def ran(world):
    """The RayJobs that Ray has run, in order, each with how it ended."""
    return [(one.name, one.job.status) for one in world.ray.jobs]


def outcomes(world, module, name):
    """Of the revisions, as that `_info` module shows them."""
    found = world.run(module, name=name)
    return [entry["outcome"] for entry in (found.get("services") or found["clusters"])[0]["history"]]


def tick_job(minute):
    """The name of the cron job's job for that minute of the first hour."""
    return f"nightly-{EPOCH // 60 + minute}"
