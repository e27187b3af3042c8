"""Real Ray in Pods that people have set up in their own way."""

import json

import pytest

from tests.support.clusters import is_ready, with_container, with_group
from tests.support.manifests import OBJECT_STORE_BYTES, ray_cluster
from tests.support.objects import ray_job
from tests.support.ray import cluster_pods, exec_in_head, pod_that_runs_a_task, restarts, run_driver, worker_pods
from tests.support.services import await_answer, edited, example_service, start_client
from tests.support.waiting import eventually

BASH = ["/bin/bash", "-c", "--"]
# The image's own Ray and Python leave the PATH, with wget, and come back only through the user's command.
HIDDEN = """
mkdir -p /env/bin /env/tools && ln -s /usr/local/bin/ray /usr/bin/python3 /env/bin && ln -s python3 /env/bin/python
echo 'PATH=/env/bin:$PATH' >/env/bin/activate
ln -s /usr/bin/* /env/tools && rm /env/tools/python* /env/tools/wget
"""


@pytest.mark.extended
def test_a_slim_image_behind_a_proxy_whose_command_activates_ray_and_goes_on(run, kube, server):
    manifest = ray_cluster(image=server.image)
    variables = {"http_proxy": "http://127.0.0.1:1", "no_grpc_proxy": "0.0.0.0/0,.local", "PATH": "/env/tools"}
    mounts = [{"name": "env", "mountPath": "/env"}]
    params = {"object-store-memory": OBJECT_STORE_BYTES, "block": "false", "resources": {"alpha": 1, "be ta": 2}}
    script = ". /env/bin/activate; $KUBERAY_GEN_RAY_START_CMD && touch /tmp/went-on && sleep infinity"
    for group in ("headgroup", "workers"):
        env = [{"name": name, "value": value} for name, value in variables.items()]
        manifest = with_container(manifest, group, env=env, volumeMounts=mounts, command=BASH, args=[script])
        manifest = with_group(manifest, group, rayStartParams=params)
    for group in (manifest["spec"]["headGroupSpec"], *manifest["spec"]["workerGroupSpecs"]):
        hide = {"name": "hide", "image": server.image, "command": BASH, "args": [HIDDEN], "volumeMounts": mounts}
        group["template"]["spec"].update(initContainers=[hide], volumes=[{"name": "env", "emptyDir": {}}])

    run("ray_cluster", definition=manifest, wait_timeout=180)
    assert [restarts(pod) for pod in cluster_pods(kube)] == [0, 0]
    assert exec_in_head(kube, "sh", "-c", "command -v python python3 ray wget; ls /tmp/went-on") == "/tmp/went-on\n"
    resources = run_driver(kube, "result = ray.cluster_resources()", python="/env/bin/python")
    assert (resources["alpha"], resources["be ta"]) == (2, 4)

    scaled = run("ray_worker_group", cluster="demo", replicas=0)
    assert (scaled["warnings"], worker_pods(kube)) == ([], [])
    assert "drain" in [action["verb"] for action in scaled["actions"]]


@pytest.mark.extended
def test_a_service_with_a_proxy_only_on_the_head_is_ready_and_answers(run, kube, server):
    code, service = example_service(server.image)
    definition = [code, edited(service, {"serveConfigV2.proxy_location": "HeadOnly"})]
    assert run("ray_service", definition=definition, wait_timeout=180)["service"]["status"]["numServeEndpoints"] == 1
    eventually(lambda: all(map(is_ready, kube.list("pods"))))
    start_client(kube, server.image)
    await_answer(kube, "Hello from greeter-")
    assert "worker" in kube.logs("client").splitlines()[-1]


@pytest.mark.extended
def test_local_files_reach_a_job_and_a_deleted_token_comes_back(run, playbook, kube, server, tmp_path):
    # With no index in reach, pip can only find that the requirement is met.
    files = {
        "src/main.py": "import lib; print(lib.WORD)",
        "src/requirements.txt": "pyyaml",
        "lib/__init__.py": "WORD = 'found'",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    run("ray_cluster", definition=ray_cluster(image=server.image))
    runtime_env = "{working_dir: ./src, pip: requirements.txt, py_modules: [lib]}"
    job = ray_job("python main.py", runtimeEnvYAML=runtime_env, clusterSelector={"ray.io/cluster": "demo"})
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [{"rayops.k8s.ray_job": {"definition": job}}]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    playbook(tmp_path / "play.yml")
    assert "found" in run("ray_job_info", name="job")["logs"].split()

    token = kube.get("secrets", "demo")["data"]
    kube.delete("secrets", "demo")
    kube.delete("pods", worker_pods(kube)[0]["metadata"]["name"], grace=0)
    run("ray_cluster", name="demo", wait_timeout=180)
    assert kube.get("secrets", "demo")["data"] == token
    assert pod_that_runs_a_task(kube) == worker_pods(kube)[0]["metadata"]["name"]
