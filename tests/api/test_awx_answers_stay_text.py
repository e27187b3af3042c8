"""AWX marks an answer as text. No playbook may lose that mark, or a launcher could run code with the credential."""

import pytest
import yaml

from tests.support.awx import JOB_TEMPLATES, Awx, bearer_token_credential
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import example_service


@pytest.fixture
def awx(server, account, tmp_path):
    return Awx(bearer_token_credential(server, account("admin").token), tmp_path)


@pytest.fixture
def canary(tmp_path):
    """An answer that makes a file if it is evaluated."""
    yield f"{{{{ lookup('pipe', 'touch {tmp_path}/evaluated') }}}}"
    assert not (tmp_path / "evaluated").exists()


def texts_of(name):
    return [question["variable"] for question in JOB_TEMPLATES[name]["survey"] if "choices" not in question]


@pytest.mark.slow
def test_the_canary_would_be_noticed(awx, tmp_path):
    given = {"raycluster_context": f"{{{{ lookup('pipe', 'touch {tmp_path}/evaluated') }}}}"}
    awx.launch("raycluster_status", succeeds=False, template_vars=given, raycluster_namespace="No")
    assert (tmp_path / "evaluated").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in JOB_TEMPLATES if texts_of(name)])
def test_in_answers_that_are_refused(awx, canary, name):
    awx.launch(name, succeeds=False, **dict.fromkeys(texts_of(name), canary))
    # A path is looked up first, and would keep the others from the module.
    others = [one for one in texts_of(name) if not one.endswith(("_src", "_dir", "_definition", "_patches"))]
    if others != texts_of(name):
        awx.launch(name, succeeds=False, **dict.fromkeys(others, canary))


@pytest.mark.slow
def test_in_answers_that_come_back_in_results_and_artifacts(awx, run, kube, ray, canary, tmp_path):
    demo = {"raycluster_name": "demo", "raycluster_namespace": kube.namespace}
    patch = yaml.safe_dump({"metadata": {"annotations": {"note": canary}}}, width=1000)
    manifest = yaml.safe_dump(ray_cluster())
    awx.launch("deploy_raycluster", **demo, raycluster_definition=manifest, raycluster_change_cause=canary)
    assert run("ray_cluster_info")["clusters"][0]["history"][0]["cause"] == canary
    awx.launch(
        "check_raycluster_drift", **demo, raycluster_definition=manifest, raycluster_patches=patch, succeeds=False
    )
    assert (
        canary
        in awx.launch(
            "scale_raycluster", **demo, raycluster_group=canary, raycluster_replicas="1", succeeds=False
        ).artifacts["ray_error"]
    )

    ray.on_submit = lambda job: job.fail(f"{job.body['entrypoint']}\n")
    job = yaml.safe_dump(ray_job(clusterSelector={"ray.io/cluster": "demo"}))
    where = {"rayjob_definition": job, "rayjob_namespace": kube.namespace}
    assert canary in awx.launch("run_rayjob", **where, rayjob_entrypoint=canary, succeeds=False).artifacts["ray_error"]

    ray.fail_serve(canary)
    where = {"rayservice_definition": yaml.safe_dump_all(example_service()), "rayservice_namespace": kube.namespace}
    assert canary in awx.launch("deploy_rayservice", **where, succeeds=False).artifacts["ray_error"]
