"""Real Ray in Pods that people have set up in their own way."""

import pytest

from tests.support.clusters import with_container, with_group
from tests.support.manifests import OBJECT_STORE_BYTES, ray_cluster
from tests.support.ray import cluster_pods, exec_in_head, restarts, run_driver, worker_pods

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
