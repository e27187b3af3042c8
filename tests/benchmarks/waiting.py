"""The processor time that a playbook takes while real Pods start."""

import tempfile
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from tests.benchmarks.common import RUNS, Row, say, time_playbook
from tests.sandbox import full_cluster
from tests.support.accounts import create_account
from tests.support.kube import Kube
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace


def processor_seconds(server, playbook, **variables):
    with fresh_namespace(server) as name, tempfile.TemporaryDirectory() as folder:
        account = create_account(server, Kube(server, name), "edit", Path(folder))
        bench = SimpleNamespace(account=account, folder=Path(folder))
        return time_playbook(bench, playbook, **variables).processor_seconds


def measure():
    say("Waiting for real Pods")
    with full_cluster() as server:
        manifest = ray_cluster(image=server.image, groups={"workers": 2}, rayVersion=server.ray_version)
        plays = ([{"ansible.builtin.debug": None}], "playbooks/deploy_raycluster.yml")
        pairs = [
            [processor_seconds(server, play, raycluster_definition=manifest) for play in plays] for _ in range(RUNS)
        ]
    floor, mine = map(median, zip(*pairs, strict=True))
    measured = f"{mine:.2f} s; one `debug` task {floor:.2f} s"
    return [
        Row(
            "Processor time until three Pods are Ready",
            measured,
            f"{mine / floor:.2f} times",
            "at most 3",
            mine <= 3 * floor,
        )
    ]
