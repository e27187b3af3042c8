"""The head's name after a run that died between creating the head and recording that it had."""

import threading

import pytest

from tests.support.clusters import names, pods, shorten_leases, stored, with_container
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess

pytestmark = pytest.mark.usefixtures("kubelet")

MANIFEST = ray_cluster(groups={"workers": 0})
EDITED = with_container(MANIFEST, "headgroup", env=[{"name": "EDITION", "value": "2"}])


@pytest.fixture
def killed_at(proxy, kube, through):
    """Kills a run at the first call that `applies`, and returns that call, which has not reached the server."""

    def kill(applies, **options):
        caught, started = [], threading.Event()

        def choose(call):
            started.wait(30)
            if not caught and "dryRun" not in call.path and applies(call):
                caught.append(call)
                process.kill()
            return "swallowed" if caught else None

        proxy.choose = choose
        process = ModuleProcess("ray_cluster", **through, **options)
        started.set()
        assert process.result() is None
        proxy.settle()
        shorten_leases(kube)
        return caught[0]

    return kill


@pytest.fixture
def head_create(killed_at):
    return killed_at(lambda call: call.creates_pod, definition=MANIFEST)


@pytest.fixture
def first(kube, proxy, head_create):
    """The name of the head, once the killed run's create has arrived."""
    assert proxy.forward(head_create).status == 201
    (name,) = names(pods(kube))
    return name


def test_a_late_create_makes_no_second_head(run, kube, proxy, head_create):
    run("ray_cluster", definition=MANIFEST)
    assert proxy.forward(head_create).status == 409
    assert names(pods(kube)) == [stored(kube, "state")["head"]]


@pytest.mark.parametrize(
    "removal",
    [{"definition": EDITED, "allow_head_restart": True}, {"definition": MANIFEST, "state": "suspended"}],
    ids=["restart", "suspend"],
)
@pytest.mark.parametrize("is_killed", [False, True], ids=["finished", "killed"])
def test_a_head_that_a_run_deleted_never_lends_its_name(run, kube, proxy, first, killed_at, removal, is_killed):
    if is_killed:
        proxy.forward(killed_at(lambda call: call.method == "DELETE" and first in call.path, force=True, **removal))
    else:
        run("ray_cluster", force=True, **removal)

    run("ray_cluster", definition=EDITED, state="present", allow_head_restart=True, force=True)

    (second,) = names(pods(kube))
    assert second != first


def test_a_head_that_a_run_with_nothing_to_do_saw_never_lends_its_name(run, kube, first):
    assert not run("ray_cluster", definition=MANIFEST)["changed"]
    kube.delete("pods", first)
    run("ray_cluster", definition=MANIFEST)
    (second,) = names(pods(kube))
    assert second != first


def test_a_head_that_was_lost_before_any_run_saw_it_counts_as_still_on_its_way(run, kube, first):
    # With a grace period, the run could still see the head while it terminates.
    kube.delete("pods", first, grace=0)
    run("ray_cluster", definition=MANIFEST)
    assert names(pods(kube)) == [first]
