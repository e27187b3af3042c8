"""The keeper stays while anything needs it, however the runs that claim and release it overlap."""

import threading

import pytest

from tests.support.keeper import claims
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.objects import ray_cron_job, ray_job
from tests.support.release import run_released
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("ray")

OWN = {"rayClusterSpec": ray_cluster()["spec"], "shutdownAfterJobFinishes": True}
SHARED = ("serviceaccounts", "roles", "rolebindings", "configmaps", "deployments")


@pytest.fixture
def admin(account):
    return account("admin")


@pytest.fixture
def options(admin):
    return {"kubeconfig": admin.kubeconfig, "keeper": True, "wait": False}


@pytest.fixture
def interrupted(run, proxy, through, admin, options):
    """Runs a module, and `meanwhile` just before the first of its real requests with that method and end of a path."""

    def interrupt(method, ending, meanwhile, module, **arguments):
        pending = [meanwhile]

        def choose(call):
            is_real = b"dryRun" not in call.body and "dryRun" not in call.path
            if pending and is_real and call.method == method and call.path.endswith(ending):
                pending.pop()()

        proxy.choose = choose
        run(module, **{**options, **through, "api_key": admin.token, **arguments})
        assert not pending, f"The run sent no {method} to {ending}"

    return interrupt


def all_claims(kube):
    return [claims(kube, resource) for resource in SHARED]


@pytest.mark.slow
def test_five_hosts_ask_at_once_and_the_first_to_leave_takes_nothing_along(run, kube, options):
    jobs = [f"job-{number}" for number in range(5)]
    hosts = [ModuleProcess("ray_job", definition=ray_job(name=name, **OWN), **options) for name in jobs]
    assert [host.result().get("msg") for host in hosts] == [None] * 5
    assert all_claims(kube) == [[f"{name}-rayjob-keeper" for name in jobs]] * 5
    run("ray_job", name=jobs[0], state="absent", **options)
    assert all_claims(kube) == [[f"{name}-rayjob-keeper" for name in jobs[1:]]] * 5


def test_a_run_does_not_take_anothers_create_for_its_own(run, kube, options, interrupted):
    run("ray_cluster", definition=ray_cluster("a"), **options)
    planned = kube.get("deployments", "rayops-keeper")
    del planned["metadata"]["resourceVersion"], planned["metadata"]["uid"]
    kube.delete("deployments", "rayops-keeper")
    # As by a run that planned it before the second cluster was stored.
    interrupted("POST", "/deployments", lambda: kube.create(planned), "ray_cluster", definition=ray_cluster("b"))
    assert claims(kube) == ["a-raycluster", "b-raycluster"]


@pytest.mark.parametrize(
    ("module", "first"),
    [("ray_cluster", ray_cluster("a")), ("ray_cron_job", ray_cron_job(**OWN))],
    ids=["cluster", "cron"],
)
def test_a_teardown_keeps_a_claim_that_is_made_while_it_looks(run, kube, proxy, through, admin, options, module, first):
    run(module, definition=first, **options)
    newcomers, has_listed, lock = [], threading.Event(), threading.Lock()
    has_listed.set()

    def choose(call):
        # Before the parallel reads of each plan, since a run also plans for its preview.
        with lock:
            if "assignment" in call.path:
                has_listed.set()
            elif call.method == "GET" and call.path.endswith("/rayops-keeper") and has_listed.is_set():
                has_listed.clear()
                newcomers.append(f"b{len(newcomers)}")
                ModuleProcess("ray_cluster", definition=ray_cluster(newcomers[-1]), **options).result()

    proxy.choose = choose
    run(module, name=first["metadata"]["name"], state="absent", **{**through, "api_key": admin.token})
    assert newcomers
    assert all_claims(kube) == [[f"{name}-raycluster" for name in newcomers]] * 5


def test_a_claim_on_what_has_just_been_deleted_installs_it_again(run, kube, options, interrupted):
    def collect_garbage():
        for resource in SHARED:
            kube.delete(resource, "rayops-keeper")

    run("ray_cluster", definition=ray_cluster("a"), **options)
    interrupted("PATCH", "/serviceaccounts/rayops-keeper", collect_garbage, "ray_cluster", definition=ray_cluster("b"))
    assert all_claims(kube) == [["a-raycluster", "b-raycluster"]] * 5


def test_a_keeper_whose_account_was_collected_first_is_made_anew(run, kube, options):
    """Its Pod's token is bound to the account that has gone."""
    run("ray_cluster", definition=ray_cluster("a"), **options)
    before = kube.get("deployments", "rayops-keeper")["metadata"]["uid"]
    kube.delete("serviceaccounts", "rayops-keeper")
    run("ray_cluster", definition=ray_cluster("b"), **options)
    assert kube.get("deployments", "rayops-keeper")["metadata"]["uid"] != before
    assert all_claims(kube) == [["a-raycluster", "b-raycluster"]] * 5


def test_a_keeper_that_is_being_deleted_is_not_claimed_but_replaced(run, kube, options, interrupted):
    def let_it_go():
        kube.patch("deployments", "rayops-keeper", {"metadata": {"finalizers": None}})

    run("ray_cluster", definition=ray_cluster("a"), **options)
    kube.patch("deployments", "rayops-keeper", {"metadata": {"finalizers": ["example.com/slow"]}})
    kube.delete("deployments", "rayops-keeper")
    interrupted("POST", "/deployments", let_it_go, "ray_cluster", definition=ray_cluster("b"))
    assert claims(kube) == ["a-raycluster", "b-raycluster"]


@pytest.mark.slow
def test_the_next_run_restores_a_claim_that_the_first_release_has_dropped(run, kube, options, release):
    run("ray_cron_job", definition=ray_cron_job(**OWN), **options)
    assert not run_released(release, "ray_cluster", definition=ray_cluster(), **options).get("failed")
    assert claims(kube) == ["demo-raycluster"]
    run("ray_cluster", name="demo", **options)
    assert all_claims(kube) == [["demo-raycluster", "nightly-raycronjob-keeper"]] * 5

    assert not run_released(release, "ray_cluster", name="demo", state="absent", **options).get("failed")
    eventually(lambda: not kube.list("deployments"))
    run("ray_cron_job", name="nightly", **options)
    assert all_claims(kube) == [["nightly-raycronjob-keeper"]] * 5
