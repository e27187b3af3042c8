"""The job templates that need no Ray, launched under ansible-runner. A launch costs seconds, so tests chain them."""

import base64
import io
import json
import tarfile
from pathlib import Path

import pytest
import yaml
from jinja2 import StrictUndefined, Template

from tests.support.awx import AWX_FOLDER, Awx, bearer_token_credential
from tests.support.bundles import token_of
from tests.support.manifests import ray_cluster
from tests.support.ray import cluster_pods, names, worker_pods

pytestmark = pytest.mark.usefixtures("kubelet")


@pytest.fixture
def awx(server, editor, tmp_path):
    return Awx(bearer_token_credential(server, editor.token), tmp_path)


@pytest.fixture
def demo(namespace):
    return {"raycluster_name": "demo", "raycluster_namespace": namespace}


def test_a_cluster_lives_its_life_from_survey_answers(awx, kube, demo):
    deployed = awx.launch("deploy_raycluster", **demo, raycluster_image="rayproject/ray:test", raycluster_workers="2")
    head = f"demo-head-svc.{kube.namespace}.svc.cluster.local"
    endpoints = {"dashboard_url": f"http://{head}:8265", "address": f"{head}:6379", "token_secret": "demo"}
    endpoints["client_address"] = f"ray://{head}:10001"
    assert deployed.artifacts["ray_endpoints"] == endpoints
    cluster = deployed.artifacts["ray_cluster"]
    assert (cluster["name"], cluster["namespace"], cluster["generation"]) == ("demo", kube.namespace, 1)
    assert (cluster["status"]["state"], cluster["status"]["readyWorkerReplicas"]) == ("ready", 2)
    token = token_of(kube)

    victim, kept = names(worker_pods(kube))
    scaled = awx.launch("scale_raycluster", **demo, raycluster_workers_to_delete=f"{victim}\n", raycluster_force="true")
    assert names(worker_pods(kube)) == [kept]
    assert scaled.artifacts["ray_cluster"]["status"]["readyWorkerReplicas"] == 1
    assert [victim] in [action["names"] for action in scaled.artifacts["ray_actions"]]
    assert "ray_endpoints" not in scaled.artifacts

    suspended = awx.launch("suspend_raycluster", **demo, raycluster_force="true")
    assert (suspended.artifacts["ray_cluster"]["status"]["state"], cluster_pods(kube)) == ("suspended", [])

    resumed = awx.launch("resume_raycluster", **demo, raycluster_wait_timeout="120")
    assert resumed.artifacts["ray_endpoints"] == endpoints

    status = awx.launch("raycluster_status", **demo, raycluster_wait_for="Ready")
    assert status.artifacts["ray_cluster"]["status"]["state"] == "ready"

    removed = awx.launch("teardown_raycluster", **demo)
    assert (removed.artifacts["ray_cluster"], removed.artifacts["ray_endpoints"]) == (None, None)
    assert cluster_pods(kube) == []
    assert not any(job.reveals(token) for job in (deployed, scaled, suspended, resumed, status, removed))


def test_drift_fails_the_job_and_is_published_without_a_write(awx, run, kube, audit, playbook):
    manifest = ray_cluster()
    manifest["metadata"] |= {"namespace": kube.namespace, "annotations": {"note": "{{ not_for_ansible }}"}}
    run("ray_cluster", definition=manifest)
    mark = audit.mark()
    in_step = awx.launch("check_raycluster_drift", raycluster_definition=yaml.safe_dump(manifest))
    assert in_step.artifacts == {"ray_drifted": False, "ray_actions": []}

    manifest["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] = "rayproject/ray:other"
    drifted = awx.launch("check_raycluster_drift", succeeds=False, raycluster_definition=yaml.safe_dump(manifest))
    assert drifted.artifacts["ray_drifted"] is True
    assert "Pod" in [action["kind"] for action in drifted.artifacts["ray_actions"]]
    assert drifted.artifacts["ray_error"].startswith("RayCluster demo has drifted.")
    assert "containers[ray-head].image" in drifted.artifacts["ray_error"]

    del manifest["metadata"]["annotations"]  # Outside AWX, extra variables are templates.
    without_check_flag = playbook("check_raycluster_drift", check_rc=False, raycluster_definition=manifest)
    assert "RayCluster demo has drifted. A deploy would" in without_check_flag.output
    assert audit.writes(since=mark) == []


def test_a_failed_run_publishes_its_actions_and_the_cause(awx, kubelet, kube, demo):
    kubelet.start_pods = False

    job = awx.launch(
        "deploy_raycluster", succeeds=False, **demo, raycluster_image="rayproject/ray:test", raycluster_wait_timeout="1"
    )

    assert job.artifacts.keys() == {"ray_actions", "ray_error"}
    created = [
        action for action in job.artifacts["ray_actions"] if (action["verb"], action["kind"]) == ("create", "Pod")
    ]
    assert sorted(name for action in created for name in action["names"]) == names(cluster_pods(kube)) != []
    assert job.artifacts["ray_error"].startswith("RayCluster demo is not Ready after 1 s.")


def test_the_log_archive_leaves_in_the_artifacts_or_the_job_fails(awx, run, kube, demo):
    run("ray_cluster", definition=ray_cluster(authOptions={"mode": "token"}))

    logs = awx.launch("collect_raycluster_logs", **demo).artifacts["ray_logs"]
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(logs["archive_base64"]))) as archive:
        content = "".join(archive.extractfile(member).read().decode() for member in archive)
    assert names(worker_pods(kube))[0] in content
    assert token_of(kube) not in content

    lost = awx.launch("collect_raycluster_logs", succeeds=False, template_vars={"ray_logs_attach_bytes": 10}, **demo)
    assert "more than the 10 that may go into the artifacts" in lost.output
    assert "more than the 10" in lost.artifacts["ray_error"]
    assert lost.artifacts["ray_logs"]["archive_base64"] is None


def test_the_kubeconfig_credential_lists_the_clusters(run, kube, editor, tmp_path):
    run("ray_cluster", definition=ray_cluster())
    injectors = yaml.safe_load((AWX_FOLDER / "credential_type.yml").read_text())["injectors"]
    file = tmp_path / "credential"
    given = {"kubeconfig": Path(editor.kubeconfig).read_text(), "tower": {"filename": file}}
    file.write_text(Template(injectors["file"]["template"], undefined=StrictUndefined).render(given))
    credential = {name: Template(text).render(given) for name, text in injectors["env"].items()}

    job = Awx(credential, tmp_path).launch("raycluster_status", raycluster_namespace=kube.namespace)

    (cluster,) = job.artifacts["ray_clusters"]
    assert sorted(pod["name"] for pod in cluster["pods"]) == names(cluster_pods(kube))
    assert not job.reveals(editor.token)


def test_an_administrator_installs_the_crd(server, run, kube, tmp_path):
    token = json.loads(Path(server.kubeconfig).read_text())["users"][0]["user"]["token"]
    try:
        job = Awx(bearer_token_credential(server, token), tmp_path).launch("install_ray_crd")
        done = [(action["verb"], action["kind"]) for action in job.artifacts["ray_actions"]]
        assert ("create", "CustomResourceDefinition") in done
        assert "rayclusters.ray.io" in server.kubectl("get", "customresourcedefinitions")
    finally:
        # Later tests share this server, and the CRD would change their kind of record.
        run("ray_crd", state="absent", kubeconfig=server.kubeconfig)
