"""A Ray Train run that tolerates no failure, and saves a checkpoint only once it has been told of a drain."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.ray import exec_in_head, run_driver
from tests.support.waiting import eventually

# The Pods share no storage, so the state is kept by an actor on the head, which writes each step to a file there.
_DRIVER = """
    import os, time, ray.train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    @ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})
    class Storage:
        saved = 0

        def step(self, number, pod, save):
            self.saved = number + 1 if save else self.saved
            print(json.dumps([number, pod]), file=open("/tmp/steps", "a"), flush=True)
            return os.path.exists("/tmp/enough")

        def load(self):
            return self.saved

    storage = Storage.remote()

    def train():
        for number in range(ray.get(storage.load.remote()), 1000):
            time.sleep(1)
            is_warned = ray.train.get_preemption_info() is not None
            if ray.get(storage.step.remote(number, os.environ["RAY_CLOUD_INSTANCE_ID"], is_warned)):
                return

    config = ray.train.RunConfig(storage_path="/tmp/train", failure_config=ray.train.FailureConfig(max_failures=0))
    scaling = ray.train.ScalingConfig(num_workers=1)
    result = str(DataParallelTrainer(train, scaling_config=scaling, run_config=config).fit().error)
"""


class Training:
    def __init__(self, kube):
        self._kube = kube
        self._outcome = ThreadPoolExecutor(1).submit(run_driver, kube, _DRIVER, timeout=800)

    def steps(self):
        if self._outcome.done():
            self._outcome.result()
        return [*map(json.loads, exec_in_head(self._kube, "sh", "-c", "cat /tmp/steps 2>/dev/null; true").splitlines())]

    def await_pod(self, other_than=()):
        """The Pod on which it has made a few steps."""

        def pod():
            last = {pod for _, pod in self.steps()[-4:]} if len(self.steps()) >= 4 else set()
            return len(last) == 1 and last - set(other_than)

        return eventually(pod, timeout=240, interval=2).pop()

    def finish(self):
        """Its error, and how many steps it has done twice."""
        exec_in_head(self._kube, "touch", "/tmp/enough")
        error, numbers = self._outcome.result(), [number for number, _ in self.steps()]
        return error, len(numbers) - len(set(numbers))
