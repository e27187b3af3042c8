import random

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.clock import timestamp
from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.pod_end import container_end, pod_end
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayjob.cause import Evidence, cause_of
from ansible_collections.rayops.k8s.plugins.module_utils._ray.failed_work import FailedWork
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import Container, Pod
from ansible_collections.rayops.k8s.plugins.module_utils._store.held import Held, total, with_former
from ansible_collections.rayops.k8s.plugins.module_utils._store.roster import Entry, read_roster, stored_roster

END = 100_000


def raised(error):
    return f'Traceback (most recent call last):\n  File "a.py", line 1\n{error}\n'


def incident(reason, ago=1, node_type="worker", exit_code=None):
    told = {"pod": "p", "node": "n", "message": "ended", "node_type": node_type}
    return {"reason": reason, "time": timestamp(END - ago), "exit_code": exit_code, **told}


def work(error_type, ago=1):
    return FailedWork("task", "step", error_type, "", END - ago)


CRASHED, BUG = raised("ray.exceptions.WorkerCrashedError: The worker died"), raised("KeyError: 1")
WRAPPED = raised("ray.exceptions.ActorDiedError: gone") + "\nDuring handling, another exception occurred:\n\n" + BUG
IN_ITS_INIT = raised(
    "ray.exceptions.ActorDiedError: The actor died because of an error raised in its creation task, ray::A.__init__()\n"
    '  File "a.py", line 2\nValueError: no such model'
)
FORWARDED = "".join(f"(step pid=7) {line}\n" for line in BUG.splitlines())


@pytest.mark.parametrize(
    ("code", "log", "incidents", "failed", "reason"),
    [
        (1, "no traceback\n", [incident("Evicted")], [], "ExitCode"),
        (1, FORWARDED, [], [], "ExitCode"),
        (1, BUG, [incident("Evicted")], [work("NODE_DIED")], "Exception"),
        (1, CRASHED + "it went on\n" + BUG, [incident("Evicted")], [], "Exception"),
        (1, WRAPPED, [incident("Preempted")], [], "Preempted"),
        (1, raised("RuntimeError: NCCL timeout"), [incident("NodeLost")], [work("ACTOR_DIED")], "NodeLost"),
        (1, BUG, [incident("NodeLost")], [work("ACTOR_DIED", ago=600)], "Exception"),
        (1, "gave up\n", [incident("Evicted")], [work("NODE_DIED")], "Evicted"),
        (42, "gave up\n", [incident("Evicted")], [work("NODE_DIED")], "ExitCode"),
        (1, IN_ITS_INIT, [incident("Evicted")], [], "Exception"),
        (
            1,
            raised("RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed."),
            [incident("OOMKilled")],
            [],
            "OOMKilled",
        ),
        (1, raised("ray.exceptions.NodeDiedError: gone"), [incident("Evicted", ago=600)], [], "Evicted"),
        (1, CRASHED, [], [], "ProcessDied"),
        (1, CRASHED, [incident("Evicted", ago=600)], [], "ProcessDied"),
        (1, CRASHED, [incident("OOMKilled", ago=500)], [], "ProcessDied"),
        (1, CRASHED, [incident("Evicted", ago=30), incident("OOMKilled")], [], "OOMKilled"),
        (1, raised("ray.exceptions.NodeDiedError: gone"), [], [], "NodeLost"),
        (-9, "", [incident("OOMKilled", node_type="head")], [], "OOMKilled"),
        (137, "", [incident("Evicted")], [], "ExitCode"),
        (None, "", [incident("Deleted", 5000, "head"), incident("Crashed")], [], "HeadLost"),
        (None, "", [], [], "ProcessDied"),
    ],
)
def test_the_likeliest_cause(code, log, incidents, failed, reason):
    exited = f"Job entrypoint command failed with exit code {code}, last available logs:\n{log}"
    report = {
        "message": exited if code else "Job supervisor actor died",
        "driver_exit_code": code,
        "end_time": END * 1000,
    }
    assert cause_of(report, log, Evidence(incidents, failed)).reason == reason


def test_a_log_that_may_not_be_stored_is_not_quoted_either():
    report = {"message": f"Job entrypoint command failed, last available logs:\n{BUG}", "driver_exit_code": 1}
    assert cause_of(report, None, Evidence()) == ("ExitCode", "Job entrypoint command failed")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "Deleted"),
        ({"disruption": "PreemptionByScheduler"}, "Preempted"),
        ({"is_evicted": True}, "Preempted"),
        ({"disruption": "DeletionByTaintManager"}, "NodeLost"),
        ({"reason": "Terminated", "disruption": "TerminationByKubelet"}, "NodeLost"),
        ({"reason": "OutOfmemory"}, "Evicted"),
    ],
)
def test_why_a_pod_was_taken_away(fields, reason):
    assert pod_end(Pod("p", "u", **fields), 0).reason == reason


@pytest.mark.parametrize(
    ("container", "known", "told"),
    [
        (Container("ray", False, "running"), 0, None),
        (Container("init", True, "terminated", exit_code=0), 0, None),
        (Container("init", True, "terminated", exit_code=2), 0, ("Crashed", 2, 1)),
        (Container("ray", False, "waiting", restarts=3, last_exit_code=1), 1, ("Crashed", 1, 3)),
        (Container("ray", False, "running", restarts=4, last_exit_code=1), 4, None),
        (Container("ray", False, "terminated", "OOMKilled", exit_code=137), 0, ("OOMKilled", 137, 1)),
        (Container("ray", False, "terminated", "OOMKilled", exit_code=0), 0, ("Crashed", 0, 1)),
    ],
)
def test_a_containers_ends(container, known, told):
    end = container_end(Pod("p", "u", containers=(container,)), known, 0)
    assert (end and (end.reason, end.exit_code, end.times)) == told


@pytest.mark.parametrize("size", [0, 1, 50, 2000])
def test_a_roster_reads_back_and_stays_small(size):
    chance, node = random.Random(size), "ip-10-0-0-1.internal"
    roster = {
        f"demo-{chance.choice('ab')}-worker-{n:05}": Entry(chance.choice((0, 0, 3, -1)), node) for n in range(size)
    }
    stored = stored_roster(roster)
    assert read_roster(stored) == {name: one._replace(node=node * (size <= 50)) for name, one in roster.items()}
    assert len(str(stored)) < 2000 + 8 * size


def test_the_hours_of_many_children_are_summed_and_none_counts_twice():
    former = ()
    for uid in range(100):
        for _ in range(2):
            former = with_former(former, str(uid), Held(1, 2))
    assert (len(former), total(entry["hours"] for entry in former)) == (11, (100, 200))
