"""The processor time that a playbook takes while real Pods start."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

from tests.benchmarks.common import RUNS, at_most, say, time_playbook
from tests.sandbox import full_cluster
from tests.support.accounts import create_account
from tests.support.kube import Kube
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace


def processor_seconds(server, playbook, settings="", **variables):
    with fresh_namespace(server) as name, tempfile.TemporaryDirectory() as folder:
        account = create_account(server, Kube(server, name), "edit", Path(folder))
        bench, config = SimpleNamespace(account=account, folder=Path(folder)), Path(folder, "ansible.cfg")
        config.write_text(f"[defaults]\n{settings}\n")
        return time_playbook(bench, playbook, {"ANSIBLE_CONFIG": str(config)}, **variables).processor_seconds


def measure():
    say("Waiting for real Pods")
    deploy = "playbooks/deploy_raycluster.yml"
    plays = [([{"ansible.builtin.debug": None}], ""), (deploy, ""), (deploy, "internal_poll_interval = 0.05")]
    with full_cluster() as server:
        manifest = ray_cluster(image=server.image, groups={"workers": 2}, rayVersion=server.ray_version)
        runs = [
            [processor_seconds(server, *play, raycluster_definition=manifest) for play in plays] for _ in range(RUNS)
        ]
    floor, plain, polling_less = zip(*runs, strict=True)
    return [
        at_most("Processor time until three Pods are Ready", plain, "one `debug` task", floor, 3),
        at_most("The same, with `internal_poll_interval = 0.05`", polling_less, "one `debug` task", floor, 3),
    ]
