"""Looking at, taking over and handing back the real operator's clusters. The kubelet and Ray are stand-ins."""

import copy
import itertools
import json
import tarfile

import pytest

from tests.support.clusters import names, pods, shorten_leases, stored, summary, uids, with_container, with_group
from tests.support.faulty_runs import killed_after
from tests.support.keeper import running_keeper
from tests.support.kuberay import FINALIZER, grant_rayclusters, kuberay_crds, operator, owners, provision
from tests.support.manifests import ray_cluster
from tests.support.module_process import ModuleProcess
from tests.support.waiting import eventually

TOKEN = {"authOptions": {"mode": "token"}, "rayVersion": "2.61.0"}
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}


@pytest.fixture(scope="module", autouse=True)
def crds(server):
    with kuberay_crds(server):
        yield


@pytest.fixture
def kuberay(server, namespace, ray):
    with operator(server, namespace) as log:
        yield log


@pytest.fixture
def editor(account, kube):
    return grant_rayclusters(kube, account("edit"))


def cluster(**fields):
    return ray_cluster(groups={"workers": 2}, **fields)


def secrets(kube):
    """But for the one with the record's credentials, which comes and goes with the record."""
    return [it for it in kube.list("secrets") if not it["metadata"]["name"].endswith("-withheld")]


def lasting(kube):
    """What a takeover and a handback have to leave as it is."""
    return {
        "pods": uids(pods(kube)),
        "services": {(it["metadata"]["uid"], it["spec"]["clusterIP"]) for it in kube.list("services")},
        "secrets": [(it["metadata"]["uid"], it["data"]) for it in secrets(kube)],
    }


def everything(kube):
    return [*pods(kube), *kube.list("services"), *secrets(kube)]


def variable(pod, name):
    return next((it for it in pod["spec"]["containers"][0]["env"] if it["name"] == name), None)


def selected(kube, service):
    selector = kube.get("services", service)["spec"]["selector"]
    return names(kube.list("pods", ",".join(map("=".join, selector.items()))))


def test_its_cluster_can_be_looked_at_and_used_without_a_write(run, kube, kuberay, ray, audit, playbook, tmp_path):
    provision(kube, cluster(**TOKEN))
    run("ray_cluster", definition=ray_cluster("ours"))
    mark = audit.mark()

    listed = run("ray_cluster_info", usage=True)["clusters"]
    assert [(it["metadata"]["name"], it.get("managed_by")) for it in listed] == [("demo", "kuberay"), ("ours", None)]
    assert (listed[0]["status"]["state"], len(listed[0]["pods"]), listed[0]["usage"]["error"]) == ("ready", 3, None)
    assert run("ray_cluster_status", name="demo", wait_for="Ready")["cluster"]["status"]["readyWorkerReplicas"] == 2
    assert "demo (managed by KubeRay): ready" in playbook("raycluster_status.yml", raycluster_usage=True).output
    with tarfile.open(run("ray_cluster_logs", name="demo", dest=str(tmp_path))["path"]) as bundle:
        assert sum(name.endswith("pod.json") for name in bundle.getnames()) == 3
    for module, options in [
        ("ray_worker_group", {"cluster": "demo", "replicas": 1}),
        ("ray_cluster", {"name": "demo", "revision": "previous"}),
        ("ray_evacuate", {"cluster": "demo", "nodes": ["any"]}),
        ("ray_keeper", {"clusters": ["demo"]}),
    ]:
        assert "managed by KubeRay" in run.failing(module, **options)["msg"]
    assert "adopt: true" in run.failing("ray_cluster", definition=cluster(**TOKEN))["msg"]
    assert "managed by KubeRay" in run("ray_cluster", name="demo", state="absent")["warnings"][0]
    assert not run("ray_cluster", name="demo", state="released")["changed"]
    assert audit.writes(mark) == []

    ray.on_submit = lambda job: job.finish("done\n")
    assert run("ray_job", name="job", cluster="demo", entrypoint="true")["logs"] == "done\n"
    written = {(it.resource, it.name) for it in audit.writes(mark) if it.subresource != "proxy"}
    assert written <= {("configmaps", "job-rayjob"), ("leases", "job-rayjob"), ("events", None)}


def test_the_inventory_lists_its_pods(kube, kuberay, playbook, tmp_path):
    provision(kube, cluster())
    source = tmp_path / "ray.yml"
    source.write_text("plugin: rayops.k8s.ray\n")
    show = {
        "ansible.builtin.debug": {"msg": "{{ groups.ray | map('extract', hostvars, 'ray_managed_by') | join('+') }}"}
    }
    assert "kuberay+kuberay+kuberay" in playbook([show], "--inventory", str(source)).output


def test_an_account_with_no_right_to_rayclusters_is_told_so(run, kube, kuberay, account):
    provision(kube, cluster())
    plain = account("edit").kubeconfig
    assert "right to get rayclusters" in run.failing("ray_cluster_status", name="demo", kubeconfig=plain)["msg"]
    assert "There is no RayCluster" in run.failing("ray_cluster_status", name="other", kubeconfig=plain)["msg"]


def with_serve_service(manifest):
    manifest = with_container(manifest, "headgroup", ports=[{"name": "serve", "containerPort": 8000}])
    return {**manifest, "metadata": {"name": "demo", "annotations": {"ray.io/enable-serve-service": "true"}}}


MANIFESTS = {
    "token and Redis": cluster(**TOKEN, **REDIS),
    "Recreate": cluster(**TOKEN, **REDIS, upgradeStrategy={"type": "Recreate"}),
    "own address": with_group(cluster(**TOKEN), "headgroup", serviceType="NodePort"),
    "multi-host": with_group(cluster(**TOKEN), numOfHosts=2),
    "serve Service": with_serve_service(cluster(**TOKEN)),
}


@pytest.mark.parametrize("manifest", MANIFESTS.values(), ids=MANIFESTS)
def test_a_takeover_and_a_handback_do_what_their_previews_say(run, kube, kuberay, audit, manifest):
    theirs = provision(kube, manifest)["metadata"]["uid"]
    before, titles = lasting(kube), [f" {obj['metadata']['name']} gets the owner" for obj in everything(kube)]
    for options, owner in (({"adopt": True}, "ConfigMap"), ({"state": "released"}, "RayCluster")) * 2:
        mark = audit.mark()
        preview = run("ray_cluster", definition=manifest, check=True, diff=True, **options)
        assert audit.writes(mark) == []
        assert [title for title in titles if title not in preview["diff"]["prepared"]] == []
        assert summary(run("ray_cluster", definition=manifest, **options)) == summary(preview)
        assert not run("ray_cluster", definition=manifest, **options)["changed"]
        assert (lasting(kube), owners(everything(kube))) == (before, {owner})
        assert selected(kube, "demo-head-svc") == names(pods(kube, "headgroup"))
        assert (len(kube.list("rayclusters")), kube.list("jobs")) == (owner == "RayCluster", [])

    old = pods(kube, "headgroup")[0]
    kube.delete("pods", old["metadata"]["name"], grace=0)
    (head,) = eventually(lambda: pods(kube, "headgroup"))
    assert selected(kube, "demo-head-svc") == names([head])
    if REDIS.keys() <= manifest["spec"].keys():
        assert variable(head, "RAY_external_storage_namespace")["value"] == theirs


def test_a_taken_cluster_is_run_like_any_other(run, kube, kuberay, ray):
    theirs = provision(kube, cluster(**TOKEN, **REDIS))["metadata"]["uid"]
    run("ray_cluster", name="demo", adopt=True)
    # The record loses the defaults that the CRD had filled in.
    assert {kind for _, kind, _, _ in summary(run("ray_cluster", definition=cluster(**TOKEN, **REDIS)))} == {
        "ConfigMap"
    }
    run("ray_worker_group", cluster="demo", replicas=1)
    assert [accepted for _, _, accepted in ray.drains] == [True]
    kube.delete("pods", names(pods(kube, "headgroup"))[0], grace=0)
    run("ray_cluster", name="demo")
    assert variable(pods(kube, "headgroup")[0], "RAY_external_storage_namespace")["value"] == theirs
    run("ray_cluster", name="demo", redis_cleanup=False)
    run("ray_cluster", name="demo", state="absent")
    assert everything(kube) == []


@pytest.mark.parametrize("options", [{"adopt": True}, {"state": "released"}], ids=["takeover", "handback"])
def test_a_run_killed_after_any_write_is_finished_by_the_next(run, kube, kuberay, proxy, through, options):
    provision(kube, cluster(**TOKEN, **REDIS))
    before, is_takeover = lasting(kube), "adopt" in options
    for last in itertools.count(1):
        run("ray_cluster", name="demo", **({"state": "released"} if is_takeover else {"adopt": True}))
        if is_takeover:
            eventually(lambda: kube.get("rayclusters", "demo")["metadata"].get("finalizers") == [FINALIZER])
        result = killed_after(last, proxy, "ray_cluster", name="demo", **through, **options)
        shorten_leases(kube)
        # The next run of a takeover need not ask for one.
        run("ray_cluster", name="demo", **({} if is_takeover else options))
        assert (lasting(kube), owners(everything(kube))) == (before, {"ConfigMap" if is_takeover else "RayCluster"})
        assert (len(kube.list("rayclusters")), kube.list("jobs")) == (not is_takeover, [])
        if result:
            assert (result.get("msg"), last > 8) == (None, True)
            return


def test_a_finalizer_that_comes_back_costs_no_pod(run, kube, kuberay, proxy, through):
    provision(kube, cluster(**TOKEN, **REDIS))
    before, tries = lasting(kube), []

    def choose(call):
        if call.method == "DELETE" and "/rayclusters/" in call.path and "dryRun" not in call.path:
            tries.append(call)
            if len(tries) == 1:
                kube.patch("rayclusters", "demo", {"metadata": {"finalizers": [FINALIZER]}})

    proxy.choose = choose
    run("ray_cluster", name="demo", adopt=True, **through)
    assert (lasting(kube), kube.list("rayclusters"), len(tries) > 1) == (before, [], True)


def edited(**metadata):
    return {**cluster(), "metadata": {"name": "demo", **metadata}}


def test_what_cannot_be_taken_as_it_is_is_refused_before_any_write(run, kube, kuberay, audit):
    provision(kube, cluster())
    job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "train"}}
    job = kube.create({**job, "spec": {"entrypoint": "true", "suspend": True}})
    owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "train", "uid": job["metadata"]["uid"]}
    for metadata, options, words in [
        ({"ownerReferences": [owner]}, {}, "belongs to RayJob train"),
        ({"finalizers": ["example.com/hold"]}, {}, "has the finalizer example.com/hold"),
        ({}, {"definition": with_container(cluster(), image="ray:new")}, "group workers, since the manifest differs"),
        ({}, {"head_cluster_ip": True}, "change its address"),
        ({}, {"record": "custom_resource"}, "Leave record out"),
        ({}, {"state": "restarted"}, "Take it over first"),
        ({}, {"rotate_token": True}, "Take it over first"),
    ]:
        kube.patch("rayclusters", "demo", {"metadata": {"ownerReferences": None, "finalizers": None, **metadata}})
        assert words in run.failing("ray_cluster", name="demo", adopt=True, **options)["msg"]
    assert audit.writes() == []


def test_a_live_autoscaler_needs_consent_both_ways(run, kube, kuberay, account, audit):
    admin = {"kubeconfig": grant_rayclusters(kube, account("admin")).kubeconfig, "name": "demo", "wait": False}
    provision(kube, with_group(cluster(enableInTreeAutoscaling=True, **TOKEN, **REDIS), maxReplicas=4))
    workers = uids(pods(kube, "workers"))
    for options, words, host in [
        ({"adopt": True}, "its autoscaler reads the RayCluster", True),
        ({"state": "released"}, "talks to the keeper", False),
    ]:
        mark, old = audit.mark(), uids(pods(kube, "headgroup"))
        assert words in run.failing("ray_cluster", **admin, **options)["msg"]
        assert audit.writes(mark) == []
        run("ray_cluster", allow_head_restart=True, **admin, **options)
        (head,) = eventually(lambda old=old: uids(pods(kube, "headgroup")) != old and pods(kube, "headgroup"))
        assert ("rayops-keeper-api" in json.dumps(head["spec"]), uids(pods(kube, "workers"))) == (host, workers)
        eventually(lambda host=host: len(kube.list("deployments")) == host)


@pytest.mark.parametrize(
    ("metadata", "tool"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "demo"}}, "Helm has applied"),
        ({"annotations": {"argocd.argoproj.io/tracking-id": "ray:ray.io/RayCluster:ml/demo"}}, "Argo CD has applied"),
    ],
)
def test_a_tool_that_would_recreate_the_raycluster_is_named(run, kube, kuberay, metadata, tool):
    provision(kube, edited(**metadata))
    kube.patch("rayclusters", "demo", {"spec": with_container(cluster(), image="ray:new")["spec"]})
    warnings = "\n".join(run("ray_cluster", name="demo", adopt=True, check=True)["warnings"])
    assert (tool in warnings, "runs another image" in warnings) == (True, True)


def test_the_operators_new_pods_get_the_token_of_a_cluster_that_began_here(run, kube, kuberay, playbook):
    run("ray_cluster", definition=cluster())
    before = lasting(kube)
    assert playbook("release_raycluster.yml", raycluster_name="demo").rc == 0
    assert (lasting(kube), owners(everything(kube))) == (before, {"RayCluster"})
    groups = copy.deepcopy(kube.get("rayclusters", "demo")["spec"]["workerGroupSpecs"])
    kube.patch("rayclusters", "demo", {"spec": {"workerGroupSpecs": [{**groups[0], "replicas": 3}]}})
    eventually(lambda: len(pods(kube, "workers")) == 3)
    assert len({json.dumps(variable(pod, "RAY_AUTH_TOKEN")) for pod in pods(kube)} - {"null"}) == 1
    assert all(variable(pod, "RAY_AUTH_TOKEN") for pod in pods(kube))
    assert playbook("deploy_raycluster.yml", raycluster_name="demo", raycluster_adopt=True).rc == 0
    assert (before["pods"] < uids(pods(kube)), "takeover" in stored(kube, "state")) == (True, False)


def test_a_cluster_that_the_operator_would_harm_or_refuse_is_not_handed_back(run, kube, ray, audit):
    def refusal():
        mark = audit.mark()
        message = run.failing("ray_cluster", name="demo", state="released")["msg"]
        assert audit.writes(mark) == []
        return message

    unversioned = cluster(**TOKEN)
    del unversioned["spec"]["rayVersion"]
    run("ray_cluster", definition=unversioned)
    assert "spec.rayVersion: is missing" in refusal()
    busy = names(pods(kube, "workers"))[0]
    ray.put_work(busy)
    run.failing("ray_worker_group", cluster="demo", workers_to_delete=[busy], drain_timeout=1)
    assert "workers that are yet to be removed" in refusal()


def test_the_same_manifest_takes_back_what_it_has_handed_back(run, kube, kuberay):
    run("ray_cluster", definition=cluster(**REDIS))
    before = lasting(kube)
    run("ray_cluster", name="demo", state="released")
    run("ray_cluster", definition=cluster(**REDIS), adopt=True)
    assert (lasting(kube), run("ray_cluster", definition=cluster(**REDIS))["changed"]) == (before, False)


def test_a_scale_down_that_overtakes_a_handback_stops_it(run, kube, ray, editor, proxy, through):
    run("ray_cluster", definition=cluster())
    for name in names(pods(kube, "workers")):
        ray.put_work(name)

    def choose(call):
        if call.method == "POST" and call.path.endswith("/leases"):
            proxy.choose = lambda _call: None
            direct = {"kubeconfig": editor.kubeconfig, "namespace": kube.namespace}
            ModuleProcess("ray_worker_group", cluster="demo", replicas=1, drain_timeout=1, **direct).result()

    proxy.choose = choose
    assert "yet to be removed" in run.failing("ray_cluster", name="demo", state="released", **through)["msg"]
    assert (kube.list("rayclusters"), len(pods(kube, "workers"))) == ([], 2)


@pytest.mark.parametrize("is_applied", [False, True], ids=["no RayCluster", "somebody else's"])
def test_a_handback_that_has_made_nothing_can_be_called_off(run, kube, kubelet, proxy, through, is_applied):
    run("ray_cluster", definition=cluster())
    before = lasting(kube)
    killed_after(2, proxy, "ray_cluster", name="demo", state="released", **through)
    shorten_leases(kube)
    assert "is being handed back" in run.failing("ray_cluster", name="demo")["msg"]
    if is_applied:
        kube.create(cluster())
        assert "adopt: true" in run.failing("ray_cluster", name="demo", state="released")["msg"]
    run("ray_cluster", name="demo", adopt=True)
    assert (lasting(kube), kube.list("rayclusters"), run("ray_cluster", name="demo")["changed"]) == (before, [], False)


def test_the_preview_of_a_teardown_counts_pods_that_are_yet_to_be_taken(run, kube, kuberay, proxy, through):
    provision(kube, cluster())
    killed_after(1, proxy, "ray_cluster", name="demo", adopt=True, **through)
    foreseen, done = (summary(run("ray_cluster", name="demo", state="absent", check=check)) for check in (True, False))
    key = ("delete", "Pod", "workers", "teardown")
    assert foreseen[key] == done[key] == 2


def test_a_handback_that_no_operator_answers_says_so(run, kube, kubelet):
    run("ray_cluster", definition=cluster())
    before = lasting(kube)
    assert (
        "no operator has given it" in run.failing("ray_cluster", name="demo", state="released", wait_timeout=1)["msg"]
    )
    run("ray_cluster", name="demo", adopt=True)
    assert lasting(kube) == before


def test_a_raycluster_that_comes_back_is_removed_again_with_no_restart(run, kube, kuberay):
    manifest = cluster(**TOKEN, **REDIS)
    provision(kube, manifest)
    run("ray_cluster", name="demo", adopt=True)
    before = lasting(kube)
    provision(kube, manifest)
    assert "exists already" in run.failing("ray_cluster", name="demo", state="released")["msg"]
    run("ray_cluster", name="demo", adopt=True)
    assert (lasting(kube), kube.list("rayclusters"), kube.list("jobs")) == (before, [], [])


def test_a_record_in_kuberays_own_crd_is_handed_back_in_place(run, server, namespace, kube, kubelet):
    run("ray_cluster", definition=cluster(**REDIS), record="custom_resource")
    before, uid = lasting(kube), kube.get("rayclusters", "demo")["metadata"]["uid"]
    with operator(server, namespace):
        run("ray_cluster", name="demo", state="released")
        assert (lasting(kube), run("ray_cluster_info")["clusters"][0]["managed_by"]) == (before, "kuberay")
        kube.delete("pods", names(pods(kube, "headgroup"))[0], grace=0)
        (head,) = eventually(lambda: pods(kube, "headgroup"))
    assert (variable(head, "RAY_external_storage_namespace")["value"], selected(kube, "demo-head-svc")) == (
        uid,
        names([head]),
    )


def test_the_keeper_follows_a_job_on_its_cluster(run, server, kube, kuberay, ray, account, tmp_path):
    provision(kube, cluster(**TOKEN))
    admin = grant_rayclusters(kube, account("admin")).kubeconfig
    run("ray_job", name="job", cluster="demo", entrypoint="true", keeper=True, wait=False, kubeconfig=admin)
    with running_keeper(server, kube, tmp_path):
        ray.job().finish("done\n")
        eventually(lambda: kube.get("configmaps", "job-rayjob")["data"].get("logs") == "done\n")
