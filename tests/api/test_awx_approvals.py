"""The nodes of the workflows with an approval, on the ansible-core of AWX's default image."""

import pytest
import yaml

from tests.support.ansible_core import stock_bin
from tests.support.awx import AWX_FOLDER, Awx, bearer_token_credential
from tests.support.clusters import pods, with_group
from tests.support.manifests import ray_cluster

pytestmark = [pytest.mark.usefixtures("ray"), pytest.mark.slow]

(LOADER,) = yaml.safe_load((AWX_FOLDER / "configure.yml").read_text())
(WORKFLOW,) = (one["awx.awx.workflow_job_template"] for one in LOADER["tasks"] if one["name"] == "Add the workflows")


@pytest.fixture
def awx(server, editor, tmp_path):
    awx = Awx(bearer_token_credential(server, editor.token), tmp_path)
    awx.programs = stock_bin("2.15")
    return awx


@pytest.mark.parametrize(("playbook", "prefix"), [("deploy_raycluster", "raycluster"), ("apply_ray", "ray")])
def test_the_last_node_applies_only_what_the_first_has_shown(awx, run, kube, audit, playbook, prefix):
    answers, manifest = {f"{prefix}_src": "cluster.yaml", f"{prefix}_namespace": kube.namespace}, ray_cluster()

    def commit(document):
        (awx.project / "cluster.yaml").write_text(yaml.safe_dump(document))

    def node(artifacts, **options):
        return awx.launch(playbook, workflow=(artifacts, WORKFLOW["extra_vars"]), **options, **answers).artifacts

    def refusal(artifacts):
        mark = audit.mark()
        error = node(artifacts, succeeds=False)["ray_error"]
        assert audit.writes(since=mark) == []
        return error

    run("ray_cluster", definition=manifest)
    commit(manifest)
    no_change = node({}, check=True)
    assert (no_change["ray_actions"], no_change["ray_plan"]["changes"]) == ([], [])
    assert "no preview has left its plan" in refusal({})

    commit(with_group(manifest, replicas=0))
    assert "replicas: 1 -> 0" in refusal(no_change)

    commit(manifest)
    run("ray_worker_group", cluster="demo", name="workers", replicas=3)
    assert "loses Pods of group workers (2)" in refusal(no_change)

    commit({**manifest, "metadata": {"name": "demo", "annotations": {"note": "{{ not_for_ansible }}"}}})
    shown = node({}, check=True)
    assert "{{ not_for_ansible }}" in str(shown["ray_plan"]["changes"])
    node(shown)
    assert len(pods(kube, "workers")) == 1


def test_a_jobs_folder_needs_no_pathspec_and_its_survey_stops_and_removes_it(awx, run, kube, ray):
    run("ray_cluster", definition=ray_cluster())
    job = {"rayjob_name": "job", "rayjob_namespace": kube.namespace}
    code = {"rayjob_cluster": "demo", "rayjob_entrypoint": "true", "rayjob_working_dir": "examples/job"}
    ray.on_submit = lambda submitted: submitted.finish("a line of the job\n")
    assert "| a line of the job" in awx.launch("run_rayjob", **job, **code).output

    ray.on_submit = lambda _submitted: None
    awx.launch("run_rayjob", **job, **code, rayjob_rerun="true", rayjob_wait="false")
    awx.launch("run_rayjob", **job, rayjob_state="stopped")
    assert ray.job(2).status == "STOPPED"
    awx.launch("run_rayjob", **job, rayjob_state="absent")
    assert kube.get("configmaps", "job-rayjob") is None
