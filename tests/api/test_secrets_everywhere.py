"""A secret in every free-form field of each kind, through a deploy, a change, a read by name and a failure."""

import json
from urllib.parse import unquote

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.redact import Scrubber, redacted, secrets_in
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from tests.support import pod_status
from tests.support.bundles import files_in
from tests.support.clusters import container_of, group_of, with_container
from tests.support.credentials import MARK, Planter
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.waiting import eventually


def assert_hidden(kube, audit, *shown):
    stored = kube.list("configmaps", "rayops.k8s/record")
    urls = [unquote(request.uri) for request in audit.requests()]
    lines = json.dumps([shown, stored, kube.list("events"), urls], indent=1).replace("\\n", "\n").splitlines()
    assert [line.strip()[:200] for line in lines if MARK in line] == []


@pytest.fixture
def planter():
    return Planter(1)


def test_whatever_characters_they_hold():
    for seed in range(40):
        planter = Planter(seed)
        spec = {
            "entrypoint": planter.script(),
            "rayClusterSpec": planter.cluster(),
            "runtimeEnvYAML": planter.runtime_env(),
        }
        manifest = load_manifest(yaml.safe_dump_all([planter.config_map(), *planter.file("RayJob", spec)]), "RayJob")
        documents = [manifest.document, *manifest.others]
        shown = [redacted(documents), Scrubber(secrets_in(documents)).scrub(planter.printed())]
        assert [line for line in json.dumps(shown, indent=1).split("\n") if MARK in line] == [], seed


@pytest.fixture
def told(run):
    """Runs a module with a diff, previews it first where it can, and keeps all that it says."""

    def call(module, *, fails=False, **options):
        if module in ("ray_cluster", "ray_job", "ray_service") and not fails:
            call.results.append(run(module, check=True, diff=True, **options))
        call.results.append((run.failing if fails else run)(module, diff=True, **options))
        return call.results[-1]

    call.results = []
    return call


def test_a_cluster(told, kube, kubelet, audit, planter, tmp_path):
    for _ in range(2):
        definition = [planter.config_map(), *planter.file("RayCluster", planter.cluster())]
        changed = told("ray_cluster", definition=definition, force=True, allow_head_restart=True)
    assert "(hidden)" in changed["diff"]["prepared"]
    told("ray_cluster", name="demo")
    told("ray_cluster_info")
    told("ray_cluster_status", name="demo")
    told("ray_head_service", cluster="demo", annotations=planter.entry())
    bundle = files_in(told("ray_cluster_logs", name="demo", dest=str(tmp_path)))

    variable = container_of(definition[-1])["env"][0]["value"]
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName", f"saw {variable!r}")
    assert "saw " in told("ray_worker_group", cluster="demo", replicas=2, wait_timeout=20, fails=True)["msg"]
    group_of(definition[-1])["template"]["metadata"]["labels"] = planter.entry()
    told("ray_cluster", definition=definition, fails=True)
    assert_hidden(kube, audit, told.results, bundle)


@pytest.mark.slow
def test_a_job(told, kube, ray, audit, planter):
    ray.dropped.add("proxy")
    for _ in range(2):
        del planter.planted[:]
        spec = {"entrypoint": planter.script(), "metadata": planter.entry(), "rayClusterSpec": planter.cluster()}
        definition = planter.file("RayJob", {**spec, "runtimeEnvYAML": yaml.safe_dump(planter.runtime_env())})
        told("ray_job", definition=definition, allow_restart=True, wait=False)
    ray.job(2).log = planter.printed()
    assert "********" in told("ray_job_info", name="demo")["logs"]
    ray.job(2).fail()
    assert "********" in told("ray_job", name="demo", fails=True)["msg"]
    told("ray_job_info")
    told("ray_cluster_info")
    assert_hidden(kube, audit, told.results)


def test_a_service(told, kube, ray, audit, planter):
    def service(cluster):
        deployment = {"name": "Model", "user_config": {"of": [planter.entry()]}}
        deployment["ray_actor_options"] = {"runtime_env": planter.runtime_env()}
        application = {"import_path": "a:b", "args": planter.entry(), "runtime_env": planter.runtime_env()}
        config = yaml.safe_dump({"applications": [{**application, "deployments": [deployment]}]})
        spec = {"rayClusterConfig": cluster, "serveConfigV2": config, "serveService": {"metadata": planter.metadata()}}
        return planter.file("RayService", {**spec, "rayClusterDeletionDelaySeconds": 0})

    told("ray_service", definition=service(planter.cluster()))
    del planter.planted[:]
    definition = service(planter.cluster())
    told("ray_service", definition=definition)
    told("ray_service", name="demo")

    definition[-1]["spec"]["serveConfigV2"] = definition[-1]["spec"]["serveConfigV2"].replace("a:b", "a:c")
    ray.fail_serve(planter.printed())
    assert "********" in told("ray_service", definition=definition, fails=True)["msg"]
    told("ray_service", name="demo", fails=True)
    told("ray_service_info")
    told("ray_cluster_info")
    assert_hidden(kube, audit, told.results)


def test_the_playbooks_print_and_publish_none(playbook, kube, ray, audit, tmp_path):
    planter = Planter(3)
    spec = {"entrypoint": planter.script(), "rayClusterSpec": planter.cluster()}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump_all(planter.file("RayJob", spec)))
    ray.on_submit = lambda job: job.fail(planter.printed() + "\x1b[2J\x1b[31mcleared\x1b[0m\n")

    options = {"env": {"ANSIBLE_SHOW_CUSTOM_STATS": "true"}, "check_rc": False}
    result = playbook("run_rayjob", "-vvv", "--diff", rayjob_src=tmp_path / "job.yaml", **options)

    assert (result.rc, "CUSTOM STATS" in result.output) == (2, True)
    assert "demo | \\x1b[2Jcleared" in result.output
    assert "\x1b" not in result.output
    assert_hidden(kube, audit, result.output)


@pytest.mark.parametrize("may_read", [True, False])
def test_the_keeper_stores_no_secret_that_only_workers_read(run, server, kube, ray, account, tmp_path, may_read):
    kube.create(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}, "stringData": {"A": f"{MARK}value"}}
    )
    cluster = with_container(ray_cluster(), envFrom=[{"secretRef": {"name": "mine"}}])
    options = {"wait": False, "keeper": True, "kubeconfig": account("admin").kubeconfig}
    run("ray_job", definition=ray_job(rayClusterSpec=cluster["spec"], shutdownAfterJobFinishes=True), **options)
    for role in kube.list("roles") if not may_read else ():
        only_the_token = {"resourceNames": [ray.job().cluster]}
        rules = [rule | only_the_token if rule["resources"] == ["secrets"] else rule for rule in role["rules"]]
        kube.patch("roles", role["metadata"]["name"], {"rules": rules})

    with running_keeper(server, kube, tmp_path):
        ray.job().finish(f"saw {MARK}value\n")
        logs = eventually(lambda: kube.get("configmaps", "job-rayjob")["data"].get("logs"))
        eventually(lambda: may_read or any("is not cleaned up" in event["message"] for event in kube.list("events")))

    assert logs.startswith("saw ********\n" if may_read else "(The keeper stored no log")
    assert run("ray_job", name="job")["logs"] == "saw ********\n"
