"""What follows a job's failed attempt, and what is kept of it."""

import pytest

from tests.simulation.manifests import cluster, job
from tests.simulation.stories import all_ends_well, ran, sends

NODE_DIED = 'Traceback (most recent call last):\n  File "a.py"\nray.exceptions.NodeDiedError: Task failed\n'
CRASHED = 'Traceback (most recent call last):\n  File "a.py"\nray.exceptions.WorkerCrashedError: The worker died\n'
BUG = 'Traceback (most recent call last):\n  File "a.py"\nKeyError: 1\n'
OWN = {"seconds": 300, "groups": {"a": 1}, "shutdownAfterJobFinishes": True}


def submitted(world, number):
    world.until(lambda: len(world.ray.jobs) == number)
    world.wait(20)
    return world.ray.jobs[-1].job


def lose_the_head(world, _job):
    world.lose(*world.pods(role="head"))


def evict_a_worker(world, running):
    world.disruptions.evict(*world.pods(role="worker"))
    world.wait(2)
    running.fail(NODE_DIED)


def have_a_bug(_world, running):
    running.fail(BUG)


def have_a_bug_after_an_eviction(world, running):
    world.disruptions.evict(*world.pods(role="worker"))
    world.ray.jobs[-1].head.fail_task(running, "retried", "NODE_DIED", "its node has died")
    world.wait(5)
    running.fail(BUG)


def crash(by):
    def befall(world, running):
        world.ray.jobs[-1].head.kill_process(world.pods(role="worker")[0].name, by)
        running.fail(CRASHED)

    return befall


def exit_with(code):
    return lambda _world, running: running.fail("", code)


def attempts(world):
    return world.run("ray_job_info", name="train")["attempts"]


@pytest.mark.parametrize("waits", [True, False], ids=["a run", "the keeper"])
@pytest.mark.parametrize(
    ("backoff_limit", "options", "mishaps", "causes"),
    [
        (0, {}, [lose_the_head], "HeadLost"),
        (1, {}, [lose_the_head], "HeadLost -"),
        (0, {"max_recoveries": 3}, [lose_the_head, evict_a_worker], "HeadLost Evicted -"),
        (0, {"max_recoveries": 3}, [have_a_bug], "Exception"),
        (0, {"max_recoveries": 3}, [have_a_bug_after_an_eviction], "Exception"),
        (0, {"max_recoveries": 3}, [crash("kernel")], "OOMKilled"),
        (5, {"max_recoveries": 1}, [lose_the_head, lose_the_head], "HeadLost HeadLost"),
        (1, {"max_recoveries": 2}, [lose_the_head, have_a_bug, lose_the_head], "HeadLost Exception HeadLost -"),
        (2, {"retry_in_place": True}, [crash("kernel"), crash("signal")], "OOMKilled ProcessDied -"),
        (5, {"fail_on_exit_codes": [42]}, [exit_with(3), exit_with(42)], "ExitCode ExitCode"),
        (5, {"fail_on_exit_codes": [143]}, [exit_with(-15)], "ExitCode"),
        (0, {"fail_on_exit_codes": [1], "max_recoveries": 1}, [evict_a_worker], "Evicted -"),
    ],
)
def test_each_budget_counts_its_own_failures(world, backoff_limit, options, mishaps, causes, waits):
    run = world.start("ray_job", definition=job(backoffLimit=backoff_limit, **OWN), wait=waits, **options)
    for number, mishap in enumerate(mishaps, 1):
        mishap(world, submitted(world, number))
    world.finish(run)
    world.until(lambda: not world.pods() and world.record("train-rayjob").phase in ("Complete", "Failed"), 600)

    found = attempts(world)
    assert " ".join(one["cause"] or "-" for one in found) == causes
    assert [one["attempt"] for one in found] == list(range(1, len(ran(world)) + 1))
    assert all(f"{one['submission_id']} has started" in one["log"] for one in found)
    assert run.has_succeeded == (not waits or causes.endswith("-"))
    variables = [one.job.body["runtime_env"]["env_vars"] for one in world.ray.jobs]
    assert [one["RAYOPS_ATTEMPT"] for one in variables] == [str(one["attempt"]) for one in found]
    assert len({one["RAYOPS_JOB_ID"] for one in variables}) == 1


def test_each_attempt_has_its_own_incidents_and_failed_work(world):
    world.run("ray_job", definition=job(backoffLimit=1, **OWN), wait=False, max_recoveries=1, retry_in_place=True)
    evict_a_worker(world, submitted(world, 1))
    running = submitted(world, 2)
    for _ in range(3):
        world.ray.jobs[-1].head.fail_task(running, "load", "TASK_EXECUTION_EXCEPTION", "password=hunter22\nKeyError: 1")
    running.fail(BUG)
    submitted(world, 3)
    world.wait(300)

    first, second, third = attempts(world)
    assert [[incident["reason"] for incident in one["incidents"]] for one in (first, second, third)] == [
        ["Evicted"],
        [],
        [],
    ]
    assert second["message"] == "Task load raised KeyError: 1"
    assert [(one["name"], one["count"], "hunter22" in one["error"]) for one in second["failed_work"]] == [
        ("load", 3, False)
    ]
    assert (first["failed_work"], third["failed_work"]) == ([], [])


@pytest.mark.parametrize(("mishap", "clusters"), [(have_a_bug, 1), (evict_a_worker, 1), (lose_the_head, 2)])
def test_a_retry_in_place_keeps_only_a_cluster_that_has_its_head(world, mishap, clusters):
    world.run("ray_job", definition=job(backoffLimit=1, **OWN), wait=False, retry_in_place=True)
    mishap(world, submitted(world, 1))
    submitted(world, 2)
    assert (len({one.head.cluster for one in world.ray.jobs}), len(world.ready(role="worker"))) == (clusters, 1)
    world.wait(300)
    assert (ran(world)[1], world.pods()) == (("train", "SUCCEEDED"), [])


def test_the_id_outlasts_a_suspension_and_not_a_rerun(world):
    world.run("ray_job", definition=job(**OWN), wait=False)
    for options in ({"state": "suspended"}, {"state": "present"}, {"rerun": True}):
        world.wait(5)
        world.run("ray_job", name="train", wait=False, **options)
        if options == {"state": "present"}:
            assert [one["outcome"] for one in attempts(world)] == ["interrupted", "running"]
    first, resumed, again = (one.job.body["runtime_env"]["env_vars"] for one in world.ray.jobs)
    assert [one["RAYOPS_ATTEMPT"] for one in (first, resumed, again)] == ["1", "2", "1"]
    assert first["RAYOPS_JOB_ID"] == resumed["RAYOPS_JOB_ID"] != again["RAYOPS_JOB_ID"]


def test_many_attempts_with_large_logs_keep_the_first_and_the_last(world):
    manifest = job(seconds=0.5, exit_code=1, log_bytes=20_000, backoffLimit=30, shutdownAfterJobFinishes=True)
    result = world.failing("ray_job", definition=manifest, retry_in_place=True)

    numbers = [one["attempt"] for one in result["attempts"]]
    assert (numbers[0], numbers[1] > 2, numbers[-5:]) == (1, True, [27, 28, 29, 30, 31])
    assert len(world.record("train-rayjob").object["data"]["state"]) < 66 * 1024
    assert f"between 1 and {numbers[1]}" in "".join(world.run("ray_job_info", name="train")["story"])


def test_a_run_that_is_killed_in_its_inquiry_leaves_the_cause_to_the_keeper(world):
    world.start("ray_job", definition=job(**OWN))
    crash("kernel")(world, submitted(world, 1))
    world.kill(world.catch(sends("PUT", "train-rayjob", "OOMKilled", by="task")))
    world.wait(60)
    assert ([one["cause"] for one in attempts(world)], world.pods()) == (["OOMKilled"], [])


def test_a_preview_of_a_failed_job_runs_nothing_in_ray(world):
    world.run("ray_job", definition=job(**OWN), wait=False, keeper=False)
    crash("kernel")(world, submitted(world, 1))
    sent = len(world.network.requests)
    world.finish(world.start("ray_job", check=True, name="train"))
    world.run("ray_job_info", name="train")
    assert [one.path for one in world.network.requests[sent:] if one.writes or "exec" in one.path] == []
    assert "the kernel killed for memory" in world.failing("ray_job", name="train")["msg"].splitlines()[0]


def test_a_job_on_a_shared_cluster_recovers_there(world):
    world.run("ray_cluster", definition=cluster())
    world.run("ray_job", definition=job(on="main", seconds=60), wait=False, max_recoveries=1)
    lose_the_head(world, submitted(world, 1))
    all_ends_well(world)
    assert [(one["cause"], len(one["incidents"])) for one in attempts(world)] == [("HeadLost", 1), ("", 0)]


def test_what_befalls_a_shared_cluster_later_or_earlier_is_not_the_cause(world):
    world.run("ray_cluster", definition=cluster(groups={"a": 2}), keeper=False)
    causes = []
    for number, by in enumerate(("kernel", "signal"), 1):
        options = {"definition": job(f"job{number}", on="main", seconds=300), "keeper": False, "max_recoveries": 2}
        world.run("ray_job", wait=False, **options)
        crash(by)(world, submitted(world, number))
        world.wait(3600)
        if by == "signal":
            world.lose(world.pods(role="worker")[1], is_evicted=True)
        causes += [(one["cause"], len(one["incidents"])) for one in world.failing("ray_job", **options)["attempts"]]
    assert causes == [("OOMKilled", 1), ("ProcessDied", 0)]


def test_a_stop_keeps_the_cause_of_an_attempt_that_had_failed(world):
    world.run("ray_job", definition=job(backoffLimit=1, **OWN), wait=False, keeper=False)
    have_a_bug(world, submitted(world, 1))
    world.run("ray_job", name="train", state="stopped")
    assert [(one["outcome"], one["message"]) for one in attempts(world)] == [("failed", "It raised KeyError: 1")]
    assert ran(world) == [("train", "FAILED")]
