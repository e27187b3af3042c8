"""The oldest ansible-core, as in AWX's stock image. Before 2.19, any text that is not marked unsafe is a template."""

import json

import yaml

from tests.support.ansible_core import stock_bin
from tests.support.awx import Awx, bearer_token_credential
from tests.support.bundles import token_of
from tests.support.clusters import container_of, pods, with_container
from tests.support.manifests import ray_cluster

SECRET = "Zq7planted"
LITERAL = "{{ 6 * 7 }} {% raw %} {{ .Values.go }}"


def test_secrets_stay_hidden_and_braces_stay_text(server, editor, kube, ray, tmp_path):
    awx = Awx(bearer_token_credential(server, editor.token) | {"ANSIBLE_VERBOSITY": "3"}, tmp_path)
    awx.programs = stock_bin("2.15")
    variables = [{"name": "PATTERN", "value": LITERAL}, {"name": "WANDB_API_KEY", "value": SECRET}]
    manifest = with_container(ray_cluster(authOptions={"mode": "token"}), env=variables)
    manifest["metadata"]["namespace"] = kube.namespace
    (awx.project / "playbooks/cluster.yaml").write_text(yaml.safe_dump(manifest))

    deployed = awx.launch("deploy_raycluster", raycluster_src="cluster.yaml")

    assert "core 2.15" in deployed.output
    assert variables[0] in pods(kube, "workers")[0]["spec"]["containers"][0]["env"]
    assert deployed.artifacts["ray_cluster"]["status"]["readyWorkerReplicas"] == 1

    container_of(manifest)["env"][1]["value"] += "-next"
    answers = {"raycluster_definition": json.dumps(manifest), "raycluster_namespace": LITERAL}
    refused = awx.launch("deploy_raycluster", succeeds=False, **answers)

    assert LITERAL in refused.artifacts["ray_error"]

    ray.on_submit = lambda job: job.fail(f"{LITERAL} {SECRET}\n", 3)
    where = {"rayjob_name": "once", "rayjob_namespace": kube.namespace, "rayjob_cluster": "demo"}
    runtime_env = json.dumps({"env_vars": {"HF_TOKEN": SECRET}})
    failed = awx.launch(
        "run_rayjob", succeeds=False, **where, rayjob_entrypoint=f"echo '{LITERAL}'", rayjob_runtime_env=runtime_env
    )

    assert ray.job().body["entrypoint"] == f"echo '{LITERAL}'"
    assert LITERAL in failed.artifacts["ray_job"]["error"]
    for job in (deployed, refused, failed):
        assert not job.reveals(SECRET)
        assert not job.reveals(token_of(kube))
