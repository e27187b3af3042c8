"""examples/fleet, on two API servers."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.sandbox.control_plane import control_plane
from tests.support.accounts import create_account
from tests.support.ansible_core import ansible_bin
from tests.support.audit import Audit
from tests.support.awx import run_job
from tests.support.clusters import names, pods
from tests.support.commands import run_in
from tests.support.kube import Kube
from tests.support.kubelet import Kubelet, stand_in_node
from tests.support.namespaces import fresh_namespace
from tests.support.playbooks import PROJECT_ROOT

VAULTED = "Zq7-{{ from_the_vault }}"


@pytest.fixture
def prod(tmp_path):
    with control_plane() as server, stand_in_node(server), fresh_namespace(server) as namespace:
        kube = Kube(server, namespace)
        with Kubelet(kube):
            editor = create_account(server, kube, "edit", tmp_path)
            yield SimpleNamespace(kube=kube, audit=Audit(server, namespace), editor=editor)


@pytest.fixture
def dev(kube, kubelet, audit, editor):
    return SimpleNamespace(kube=kube, audit=audit, editor=editor)


@pytest.fixture
def fleet(dev, prod, tmp_path):
    """Runs a playbook over the example, with the test's namespaces and a vaulted Secret for one host."""
    example = shutil.copytree(PROJECT_ROOT / "examples/fleet", tmp_path / "fleet")
    kubeconfig = {"clusters": [], "users": [], "contexts": []}
    for name, stage in {"dev": dev, "prod": prod}.items():
        own = yaml.safe_load(Path(stage.editor.kubeconfig).read_text())
        own["contexts"][0]["context"] = {"cluster": name, "user": name}
        for section, entries in kubeconfig.items():
            entries.append(own[section][0] | {"name": name})
        path = example / f"group_vars/{name}.yml"
        path.write_text(path.read_text().replace(f"ray-{name}", stage.kube.namespace))
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    (tmp_path / "password").write_text("open sesame")
    unlock = f"--vault-password-file={tmp_path}/password"
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "tracking"},
        "stringData": {"key": "{{ key }}"},
    }
    vault = example / "host_vars/inference.yml"
    vault.write_text(f"key: !unsafe '{VAULTED}'\nhost_patches: [{json.dumps(secret)}]")
    run_in(tmp_path, "ansible-vault", "encrypt", unlock, vault)

    def run(playbook, *flags, **variables):
        given = json.dumps({"ray_hosts": "fleet", **variables})
        flags = (f"--inventory={example}/inventory.yml", unlock, "--diff", *flags)
        environment = {"KUBECONFIG": str(tmp_path / "kubeconfig")}
        job = run_job(ansible_bin(), tmp_path, PROJECT_ROOT, f"playbooks/{playbook}.yml", given, environment, *flags)
        assert not job.reveals("Zq7")
        assert "no effect" not in job.output
        return job

    return run


def failed_hosts(job):
    return re.findall(r"(?m)^(\w+) +: ok=.* failed=[1-9]", job.output)


def workers(stage, cluster):
    return [pod["spec"]["containers"][0]["image"] for pod in pods(stage.kube, "workers", cluster)]


@pytest.mark.slow
def test_a_fleet_is_deployed_behind_a_canary_and_checked_for_drift(fleet, dev, prod):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": 0}}}
    dev.kube.create(quota)
    on_awx = {"awx_job_id": 7, "ray_hosts": "dev,prod", "ray_serial": "1,100%"}
    assert failed_hosts(fleet("deploy_raycluster", **on_awx)) == ["sandbox"]
    assert prod.audit.requests() == []
    # In a batch of two, so that one half of it succeeds.
    stopped = fleet("deploy_raycluster", ray_serial="2,100%")
    assert (stopped.successful, failed_hosts(stopped)) == (False, ["sandbox"]), stopped.output
    assert stopped.artifacts["ray_fleet"].keys() == {"sandbox", "training"}
    assert re.fullmatch(r"sandbox: .*exceeded quota.*", stopped.artifacts["ray_error"])
    assert [write for write in prod.audit.writes() if not (write.name or "training").startswith("training")] == []

    dev.kube.delete("resourcequotas", "none")
    deployed = fleet("deploy_raycluster", ray_serial=1)
    assert deployed.successful, deployed.output
    assert workers(dev, "sandbox") == ["rayproject/ray:2.61.0-py312"]
    assert (workers(prod, "training"), workers(prod, "inference")) == tuple(
        ["rayproject/ray:2.61.0"] * n for n in (3, 2)
    )
    assert prod.kube.kubectl("get", "secret", "tracking", "-o=go-template={{base64decode .data.key}}") == VAULTED
    published = deployed.artifacts["ray_fleet"]
    assert {host: found["ray_cluster"]["status"]["readyWorkerReplicas"] for host, found in published.items()} == {
        "sandbox": 1,
        "training": 3,
        "inference": 2,
    }

    marks = [(stage, stage.audit.mark()) for stage in (dev, prod)]
    assert fleet("deploy_raycluster").successful
    prod.kube.delete("pods", names(pods(prod.kube, "workers", "training"))[0], grace=0)
    checked = fleet("check_raycluster_drift")
    assert failed_hosts(checked) == ["training"]
    drifted = {host: found["ray_drifted"] for host, found in checked.artifacts["ray_fleet"].items()}
    assert drifted == {"sandbox": False, "training": True, "inference": False}
    assert [stage.audit.writes(since=mark) for stage, mark in marks] == [[], []]

    table = re.findall(r'(?m)^ +"(\w+) +test-\w+ +(\w+) +(ready|not ready) +(\d/\d)', fleet("raycluster_status").output)
    assert table == [
        ("sandbox", "sandbox", "ready", "1/1"),
        ("training", "training", "not ready", "2/3"),
        ("inference", "inference", "ready", "2/2"),
    ]
    overview = re.findall(r'(?m)^ +"(\w+) +test-\w+ +RayCluster +(\w+) +(\w+)', fleet("ray_status").output)
    assert overview == [(host, name, state.title().replace(" ", "")) for host, name, state, _ in table]

    assert fleet("teardown_raycluster", "--limit=prod,!training").artifacts["ray_fleet"].keys() == {"inference"}
    assert (len(workers(dev, "sandbox")), len(workers(prod, "training")), workers(prod, "inference")) == (1, 2, [])


@pytest.mark.parametrize(
    "arguments",
    [["--limit=dev"], ["-eray_hosts=prod", "--limit=dev"], ["-eray_hosts=flet"], ["-eray_hosts=prod", "-l@{retry}"]],
    ids=" ".join,
)
def test_a_run_over_no_cluster_fails(playbook, arguments, tmp_path):
    (tmp_path / "retry").write_text("sandbox\n")
    arguments = [argument.format(retry=tmp_path / "retry") for argument in arguments]

    result = playbook("check_raycluster_drift", "-iexamples/fleet/inventory.yml", *arguments, check_rc=False)

    assert result.rc != 0
    assert "No host matches ray_hosts" in result.output


def test_every_playbook_runs_over_ray_hosts():
    for path in set((PROJECT_ROOT / "playbooks").glob("*.yml")) - {PROJECT_ROOT / "playbooks/ray.yml"}:
        (play,) = yaml.safe_load(path.read_text())
        assert (play["hosts"], play["serial"]) == ("{{ _ray_hosts }}", "{{ _ray_serial }}"), path.name
        assert "set_stats" not in path.read_text(), f"{path.name} has to publish through tasks/publish.yml"


def test_on_awx_a_canary_is_not_left_to_the_alphabet(playbook):
    on_awx = {"awx_job_id": 7, "ray_hosts": "fleet", "ray_serial": "1,100%"}
    refused = playbook("deploy_raycluster", "--inventory=examples/fleet/inventory.yml", check_rc=False, **on_awx)
    assert refused.rc != 0
    assert "ray_serial would start with inference" in refused.output
