"""Seeded random lives of a cluster, with a fifth of all requests failing. RAYOPS_SEQUENCES sets how many.

For every three of those, there is one more with a keeper.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from tests.sandbox.api import ApiError
from tests.support import pod_status
from tests.support.accounts import create_account
from tests.support.clusters import group_of, is_ready, names, pods, stored, with_container, with_group
from tests.support.fault_proxy import fault_proxy
from tests.support.faulty_runs import SEQUENCES, FaultyRuns
from tests.support.invariants import History, check_history, edition
from tests.support.keeper import running_keeper
from tests.support.kube import Kube
from tests.support.kubelet import Kubelet
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace
from tests.support.objects import config_map, plain_pod
from tests.support.waiting import eventually

STEPS, AT_ONCE = 8, 16


class Sequence(FaultyRuns):
    def __init__(self, seed, kube, kubelet, proxy, token):
        super().__init__(seed, kube, proxy, token)
        self.kubelet, self.surge = kubelet, self.rng.randint(0, 2)
        self.options |= {"force": True, "max_surge": self.surge}
        self.options["max_unavailable"] = self.rng.randint(0 if self.surge else 1, 2)
        self.manifest = ray_cluster(groups={"a": 3, "b": 1})
        self.lost = set()

    def deploy(self, **options):
        self.run("ray_cluster", definition=self.manifest, allow_head_restart=True, **options)

    def scale(self):
        group, workers = "a", names(pods(self.kube, "a"))
        named = self.rng.sample(workers, min(len(workers), self.rng.randint(0, 2)))
        self.run(
            "ray_worker_group",
            cluster="demo",
            name=group,
            replicas=self.rng.randint(0, 5),
            workers_to_delete=named,
            wait=False,
        )

    def edit(self):
        group = self.rng.choice(["a", "a", "a", "headgroup"])
        self.manifest = with_container(
            self.manifest, group, env=[{"name": "EDITION", "value": str(self.rng.randint(1, 3))}]
        )
        self.manifest = with_group(self.manifest, "a", replicas=self.rng.randint(0, 5))
        self.manifest["spec"]["workerGroupSpecs"][1]["groupName"] = self.rng.choice("bbc")
        self.deploy()

    def suspend(self):
        self.deploy(state=self.rng.choice(["suspended", "present", "present"]))

    def lose_pod(self):
        for pod in self.rng.sample(pods(self.kube), min(len(pods(self.kube)), self.rng.randint(1, 2))):
            if self.rng.random() < 0.5:
                self.lost.add(pod["metadata"]["uid"])
                self.kube.delete("pods", pod["metadata"]["name"])
            else:
                # The keeper may have replaced it since.
                with suppress(ApiError, AssertionError):
                    self.kubelet.set_status(pod["metadata"]["name"], pod_status.failed(pod))

    def begin(self, _server, _folder, _stack):
        self.deploy(kill=False)

    def live(self):
        self.take_steps(STEPS, self.deploy, self.scale, self.edit, self.edit, self.suspend, self.lose_pod)
        self.deploy(state="present", kill=False)

    def check_end(self):
        wanted = {
            "headgroup": 1,
            **{group["groupName"]: group["replicas"] for group in self.manifest["spec"]["workerGroupSpecs"]},
        }
        found = pods(self.kube)
        assert Counter(pod["metadata"]["labels"]["ray.io/group"] for pod in found) == +Counter(wanted)
        for pod in found:
            assert is_ready(pod)
            assert edition(pod["spec"]) == edition(
                group_of(self.manifest, pod["metadata"]["labels"]["ray.io/group"])["template"]["spec"]
            )
        status = stored(self.kube, "status")
        assert (status.get("state"), status["observedGeneration"]) == ("ready", stored(self.kube, "generation"))


class KeptSequence(Sequence):
    """The keeper reaches the API server directly. In the end it alone has to bring back the head and a worker."""

    def begin(self, server, folder, stack):
        self.deploy(kill=False, keeper=True)
        stack.enter_context(running_keeper(server, self.kube, folder))

    def live(self):
        self.lose_pod()
        super().live()
        self.check_end()
        for pod in (*pods(self.kube, "headgroup"), self.rng.choice(pods(self.kube))):
            self.lost.add(pod["metadata"]["uid"])
            self.kube.delete("pods", pod["metadata"]["name"])
        eventually(self._has_healed, timeout=300, interval=1)

    def _has_healed(self):
        with suppress(AssertionError):
            self.check_end()
            return True
        return False


def live_one(server, kind, folder, seed):
    with fresh_namespace(server) as namespace, fault_proxy(server) as proxy:
        kube, is_kept = Kube(server, namespace), kind is KeptSequence
        with Kubelet(kube, interval=0.3) as kubelet, ExitStack() as stack:
            kube.create(plain_pod("demo-a-worker-theirs", {"ray.io/group": "a", "ray.io/node-type": "worker"}))
            eventually(lambda: is_ready(kube.get("pods", "demo-a-worker-theirs")))
            theirs = kube.get("pods", "demo-a-worker-theirs"), kube.create(config_map("demo"))
            history, own_folder = History(server, kube), folder / str(seed)
            own_folder.mkdir()
            account = create_account(server, kube, "admin" if is_kept else "edit", own_folder)
            sequence = kind(seed, kube, kubelet, proxy, account.token)
            try:
                sequence.begin(server, own_folder, stack)
                sequence.live()
                sequence.check_end()
                assert (kube.get("pods", "demo-a-worker-theirs"), kube.get("configmaps", "demo")) == theirs
                check_history(
                    history.end(), surge=sequence.surge, lost=sequence.lost, late=sequence.late, has_keeper=is_kept
                )
            except (AssertionError, ApiError) as error:
                kept = history.keep(folder, f"seed-{seed}")
                print(f"seed {seed} has failed; see {kept}", flush=True)
                return Counter({f"seed {seed}, after {sequence.steps}: {str(error)[:400]}; see {kept}": 1, "failed": 1})
            return proxy.injected + Counter(kills=sequence.kills, late=len(sequence.late))


@pytest.mark.timeout(900 + 20 * SEQUENCES)
@pytest.mark.parametrize(
    ("kind", "count"),
    [(Sequence, SEQUENCES), pytest.param(KeptSequence, SEQUENCES // 3, marks=pytest.mark.extended)],
    ids=["alone", "kept"],
)
def test_every_sequence_converges_within_the_rules(server, tmp_path, kind, count):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        totals = sum(pool.map(partial(live_one, server, kind, tmp_path), range(1, count + 1)), Counter())
    print(f"{count} sequences: {dict(totals)}")
    assert not totals["failed"], "\n".join(key for key in totals if str(key).startswith("seed"))
    assert all(totals[fault] for fault in ("kills", "conflict", "dropped after", "429 with Retry-After"))
