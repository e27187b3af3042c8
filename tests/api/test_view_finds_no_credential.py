"""Credentials in every field of every kind, and in uploaded code, against all that the `view` role may read."""

import json
import re
import shlex

import pytest
import yaml

from tests.api.test_cron_jobs import miss_a_tick
from tests.support import pod_status
from tests.support.credentials import MARK, Planter, readable_by
from tests.support.keeper import running_keeper
from tests.support.waiting import eventually

SEEDS = [1, pytest.param(2, marks=pytest.mark.slow), *(pytest.param(n, marks=pytest.mark.extended) for n in (3, 4, 5))]
#: Each planted credential begins with its number, however it is quoted.
PLANTED = re.compile(rf"{MARK}(\d+){MARK}")
INFO = ("ray_cluster_info", "ray_job_info", "ray_service_info", "ray_cron_job_info")

pytestmark = pytest.mark.parametrize("seed", SEEDS)


class Everywhere(Planter):
    def cluster(self):
        spec = super().cluster()
        # Whoever annotates a Service asks for that to be public. Its record is searched in test_secrets_everywhere.py.
        del spec["headServiceAnnotations"], spec["headGroupSpec"]["headService"]
        empty = {**super().cluster()["workerGroupSpecs"][0], "groupName": "empty", "replicas": 0}
        empty["template"]["spec"]["nodeSelector"] = {self.name(): self.secret(["-", "_", "."])}
        return {**spec, "workerGroupSpecs": [*spec["workerGroupSpecs"], empty]}

    def job(self, **fields):
        runtime_env, bare = self.runtime_env(), self.secret()
        runtime_env["env_vars"].update(API_TOKEN=bare, COPY=bare)
        entrypoint = f"{self.script()} && mysql -p{shlex.quote(bare)}"
        return {
            "entrypoint": entrypoint,
            "metadata": self.entry(),
            "runtimeEnvYAML": yaml.safe_dump(runtime_env),
            **fields,
        }

    def service(self, cluster):
        deployment = {"name": "Model", "user_config": {"of": [self.entry()]}}
        deployment["ray_actor_options"] = {"runtime_env": self.runtime_env()}
        application = {"import_path": "a:b", "args": self.entry(), "runtime_env": self.runtime_env()}
        config = {"applications": [{**application, "deployments": [deployment]}]}
        config["http_options"] = {"ssl_keyfile_password": self.started_with}
        return {
            "rayClusterConfig": cluster,
            "serveConfigV2": yaml.safe_dump(config),
            "rayClusterDeletionDelaySeconds": 0,
        }

    def code(self, folder):
        folder.mkdir(exist_ok=True)
        (folder / ".env").write_text(f"DB_PASSWORD={self.secret(['-', '_', '.'])}\n")
        return str(folder)


@pytest.fixture
def planter(seed):
    return Everywhere(seed)


@pytest.fixture
def admin(account):
    return {"kubeconfig": account("admin").kubeconfig, "wait": False}


@pytest.fixture
def look(account, server, kube, run):
    """Holds all that `view` can find against what the Pods show it."""
    viewer = account("view")

    def check():
        found = readable_by(viewer, server, kube)
        assert any(name.startswith("configmaps/") for name in found)
        assert not any(name.startswith("secrets/") for name in found)
        found.update({module: json.dumps(run(module, kubeconfig=viewer.kubeconfig)) for module in INFO})
        in_pods = {one for name, text in found.items() if name.startswith("pods/") for one in PLANTED.findall(text)}
        leaks = {name: set(PLANTED.findall(text)) - in_pods for name, text in found.items()}
        assert {name: numbers for name, numbers in leaks.items() if numbers} == {}

    return check


def test_a_cluster(run, kube, kubelet, ray, admin, planter, look):
    options = {"force": True, "allow_head_restart": True}
    for _ in range(2):
        definition = planter.file("RayCluster", planter.cluster())
        cause = f"rotated to password={planter.secret(['-', '_', '.'])}"
        run("ray_cluster", definition=definition, change_cause=cause, **options)
    look()

    # The last template that worked stays in the record, while its Pod is gone.
    run("ray_cluster", name="demo", keeper=True, **admin)
    kubelet.status_for = lambda pod: pod_status.waiting(pod, "InvalidImageName", "no such image")
    definition[-1]["spec"]["workerGroupSpecs"] = planter.cluster()["workerGroupSpecs"]
    run.failing("ray_cluster", definition=definition, **options)
    assert "proven" in json.loads(kube.get("configmaps", "demo-raycluster")["data"]["state"])
    for pod in kube.list("pods", "ray.io/group=workers"):
        kube.delete("pods", pod["metadata"]["name"], grace=0)
    look()

    run("ray_cluster", name="demo", state="suspended", force=True)
    assert kube.list("pods") == []
    look()


def test_a_job(run, kube, ray, admin, planter, look, tmp_path):
    for attempt in (1, 2):
        spec = planter.job(rayClusterSpec=planter.cluster(), shutdownAfterJobFinishes=True, backoffLimit=attempt % 2)
        options = {"definition": planter.file("RayJob", spec), "working_dir": planter.code(tmp_path / "code")}
        run("ray_job", **options, keeper=True, **admin)
        look()
        # A job sees its own credentials, and those of its Pods.
        given = "".join(f"{one}\n" for one in planter.planted if PLANTED.search(one)[0] in json.dumps(spec))
        (ray.job(attempt).finish if attempt == 1 else ray.job(attempt).fail)(given)
        assert "********" in (run if attempt == 1 else run.failing)("ray_job", **options)["logs"]
    assert kube.list("pods") == []
    look()


def test_a_service(run, kube, ray, planter, look):
    planter.started_with, cluster = planter.secret(), planter.cluster()
    for _ in range(2):
        run("ray_service", definition=planter.file("RayService", planter.service(cluster)))
    look()

    ray.hold_serve()
    upgrade = planter.file("RayService", planter.service(planter.cluster()))
    run.failing("ray_service", definition=upgrade, wait_timeout=1)
    assert "active_config" in json.loads(kube.get("configmaps", "demo-rayservice")["data"]["state"])
    look()

    ray.release_serve()
    run("ray_service", name="demo", state="suspended")
    assert kube.list("pods") == []
    look()


def test_a_cron_job(run, server, kube, ray, admin, planter, look, tmp_path):
    for _ in range(2):
        template = planter.job(rayClusterSpec=planter.cluster(), shutdownAfterJobFinishes=True)
        definition = planter.file("RayCronJob", {"schedule": "@yearly", "jobTemplate": template})
        definition[-1]["metadata"]["name"] = "nightly"
        run("ray_cron_job", definition=definition, working_dir=planter.code(tmp_path / "code"), **admin)
    look()

    miss_a_tick(kube, 5)
    with running_keeper(server, kube, tmp_path):
        assert ray.job().body["entrypoint"] == template["entrypoint"]
        assert "withheld-" not in json.dumps([ray.job().body, kube.list("pods")])
        ray.job().finish(f"{template['entrypoint']}\n")
        eventually(lambda: not kube.list("pods"), timeout=60)
    look()
