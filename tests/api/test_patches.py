"""One base manifest and its patches, through the modules and the roles."""

import yaml

from tests.support.clusters import pods
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import example_service


def workers(**fields):
    return {"workerGroupSpecs": [{"groupName": "workers", **fields}]}


def images(kube):
    return [pod["spec"]["containers"][0]["image"] for pod in kube.list("pods")]


def test_the_merged_manifest_is_deployed_previewed_and_torn_down(run, kube, kubelet, audit):
    base, renamed = yaml.safe_dump(ray_cluster()), {"metadata": {"name": "prod"}}
    options = {"definition": base, "patches": [renamed, {"spec": workers(replicas=2)}], "image": "ray:prod"}
    run("ray_cluster", **options)
    assert (images(kube), len(pods(kube, "workers", "prod"))) == (["ray:prod"] * 3, 2)

    mark = audit.mark()
    assert not run("ray_cluster", **options)["changed"]
    preview = run(
        "ray_cluster", **options | {"patches": [renamed, {"spec": workers(replicas=3)}]}, check=True, diff=True
    )
    assert "workerGroupSpecs[workers].replicas: 2 -> 3" in preview["diff"]["prepared"]
    misspelt = {"spec": {"workerGroupSpecs": [{"groupName": "worker", "replicas": 3}]}}
    refusal = run.failing("ray_cluster", **options | {"patches": [renamed, misspelt]})
    assert "patches[1].spec.workerGroupSpecs[worker]: is not in the manifest, which has workers" in refusal["msg"]
    assert "which has workers" in run.failing("ray_cluster", name="prod", patches=[misspelt])["msg"]
    assert "There is no RayCluster other" in run.failing("ray_cluster", name="other", image="ray:next")["msg"]
    assert audit.writes(since=mark) == []

    run("ray_cluster", **options, state="absent")
    assert kube.list("pods") == []


def test_a_job_takes_patches(run, kube, ray):
    manifest = ray_job(rayClusterSpec=ray_cluster()["spec"], runtimeEnvYAML="env_vars: {A: a, B: b}")
    patches = [{"spec": {"rayClusterSpec": workers(replicas=2), "runtimeEnvYAML": {"env_vars": {"B": 2}}}}]
    run("ray_job", definition=manifest, patches=patches, image="ray:prod", wait=False)
    assert ray.job().body["runtime_env"]["env_vars"].items() >= {"A": "a", "B": "2"}.items()
    assert images(kube) == ["ray:prod"] * 3


def test_a_service_takes_patches(run, kube, ray):
    patches = "spec: {serveConfigV2: {applications: [{name: greeter, route_prefix: /prod}]}}"
    run("ray_service", definition=list(example_service()), patches=patches, image="ray:prod")
    assert [application["route_prefix"] for application in ray.serve_configs[-1][1]["applications"]] == ["/prod"]
    assert set(images(kube)) == {"ray:prod"}


def test_the_roles_take_patches_and_an_image_beside_a_manifest(playbook, kube, ray):
    def step(role, entry_point="main", **variables):
        task = {"ansible.builtin.import_role": {"name": f"rayops.k8s.{role}", "tasks_from": entry_point}}
        return task | {"vars": {f"{role}_{name}": value for name, value in variables.items()}}

    cluster = {"definition": ray_cluster(), "patches": [{"metadata": {"name": "prod"}, "spec": workers(replicas=2)}]}
    job = {"definition": ray_job(rayClusterSpec=ray_cluster()["spec"]), "patches": "spec: {entrypoint: 'a, b'}"}
    result = playbook(
        [
            step("raycluster", **cluster, image="ray:prod"),
            step("raycluster", "scale", **cluster, replicas=3),
            step("rayjob", **job, image="ray:job", wait=False),
        ]
    )
    assert sorted(images(kube)) == ["ray:job"] * 2 + ["ray:prod"] * 4
    assert ray.job().body["entrypoint"] == "a, b"
    assert "no effect" not in result.output
