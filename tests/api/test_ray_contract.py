from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.clusters import names, pods
from tests.support.failure_contract import TWO_FAILURES, act_out_failures
from tests.support.job_contract import act_out
from tests.support.ray_contract import LEFTOVER, check_contract


def test_the_stand_in_keeps_the_contract(run, kube, editor, ray):
    def hold(pod):
        ray.put_work(pod, "actor", "holder")
        ray.put_work(pod, "placement_group", "train")

    @contextmanager
    def lacking_module():
        ray.fail_serve("No module named 'missing'")
        yield
        ray.release_serve()

    def on_submit(job):
        if job.body["entrypoint"] == TWO_FAILURES:
            return act_out_failures(ray.head("demo"), job, *names(pods(kube, "workers")))
        return act_out(job)

    ray.on_submit = on_submit
    user = SimpleNamespace(
        start_task=lambda pod: ray.put_work(pod, name="long_task"),
        end_task=ray.end_work,
        hold=hold,
        release=ray.end_work,
        leave_behind=lambda pod: ray.put_work(pod, "actor", LEFTOVER.name, LEFTOVER.namespace),
        outgrow_the_lists=lambda: ray.ended.update(actors=10_001, placement_groups=10_001),
        lacking_module=lacking_module,
    )
    check_contract(run, kube, editor.kubeconfig, "rayproject/ray:test", ray.version, user)
