"""The part of the contract with Ray that is about why work has failed."""

from ansible_collections.rayops.k8s.plugins.module_utils._ray.failed_work import RAISED, list_failed_work
from ansible_collections.rayops.k8s.plugins.module_utils._ray.jobs import Jobs
from ansible_collections.rayops.k8s.plugins.module_utils._ray.memory_kills import count_kernel_kills, list_deaths
from ansible_collections.rayops.k8s.plugins.module_utils._ray.state import ask_ray
from tests.support.waiting import eventually

#: One task dies of a signal and one raises. A task and an actor are left unfinished, which is no failure.
TWO_FAILURES = """python -c "
import os, time, ray
@ray.remote(max_retries=0, num_cpus=0.1)
def crashes(): os.kill(os.getpid(), 9)
@ray.remote(num_cpus=0.1)
def raises(): raise KeyError('the cause')
@ray.remote(num_cpus=0.1)
def goes_on(): time.sleep(600)
@ray.remote(num_cpus=0.1)
class Lives:
    def waits(self): time.sleep(600)
actor = Lives.remote()
left = [goes_on.remote(), actor.waits.remote()]
ray.wait([crashes.remote()])
ray.get(raises.remote())"
"""


def act_out_failures(head, job, worker):
    head.kill_process(worker, "signal")
    head.fail_task(job, "crashes", "WORKER_DIED", "Worker unexpectedly exits")
    head.fail_task(job, "raises", RAISED, "User exception:\nray::raises()\nKeyError: 'the cause'")
    head.fail_task(job, "goes_on", "WORKER_DIED", "Worker force exited because its job has finished")
    head.fail_task(job, "waits", "WORKER_DIED", "Worker exits unexpectedly. The process receives a SIGTERM.")
    job.fail()


def check_failures(dashboard, worker):
    """Kills for memory would take a Pod with a limit. `tests/e2e/test_job_failures.py` has those."""
    jobs, node = Jobs(dashboard), ask_ray(dashboard).nodes.by_pod[worker]
    jobs.submit({"entrypoint": TWO_FAILURES, "submission_id": "two failures"})
    report = eventually(lambda: (report := jobs.get("two failures"))["end_time"] and report, timeout=120)

    failed = eventually(lambda: len(found := list_failed_work(dashboard.get_json, report["job_id"])) > 1 and found)
    deaths = list_deaths(dashboard, by_ray=False)
    assert (list(deaths), deaths[node].number, list_deaths(dashboard, by_ray=True)) == ([node], 1, {})
    assert report["start_time"] / 1000 <= deaths[node].last <= report["end_time"] / 1000
    assert count_kernel_kills(dashboard, [node]) == {node: 0}
    assert failed == list_failed_work(dashboard.get_json, report["job_id"])
    assert {(one.kind, one.name, one.error_type) for one in failed} == {
        ("task", "crashes", "WORKER_DIED"),
        ("task", "raises", RAISED),
    }
    assert next(one.error for one in failed if one.name == "raises").endswith("KeyError: 'the cause'")
