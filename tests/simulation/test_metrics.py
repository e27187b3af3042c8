"""The keeper's metrics of a namespace in which much has gone wrong, as Prometheus's own tool reads them."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from tests.sandbox import tools
from tests.simulation.machine.product import product
from tests.simulation.machine.scheduler import EPOCH
from tests.simulation.manifests import cluster, cron_job, job, service
from tests.support.playbooks import PROJECT_ROOT

RULES = PROJECT_ROOT / "examples/keeper-alerts.yaml"


def promtool(*arguments, text=""):
    command = [shutil.which("promtool") or tools.promtool_bin() / "promtool", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def page(world):
    return world.keepers.running[0].program.pages()["/metrics"]()


def samples(world):
    return {series: int(value) for series, value in re.findall(r"(?m)^(rayops\S+) (\d+)$", page(world))}


def of_records(world):
    return {series for series in samples(world) if 'name="' in series}


@pytest.fixture
def troubled(world):
    world.run("ray_cron_job", definition=cron_job("1 * * * *", shutdownAfterJobFinishes=True))
    world.run("ray_service", definition=service("good1"))
    world.failing("ray_service", definition=service("broken2"))
    world.failing("ray_job", definition=job(exit_code=3, shutdownAfterJobFinishes=True))
    world.run("ray_cluster", definition=cluster())
    for ending in ((137, "OOMKilled"), (1, "Error")):
        world.kubelet.crash(*world.pods("main", "worker"), *ending)
        world.wait(5)
    world.limit("pods", -1)
    world.lose(*world.pods("main", "worker"))
    world.wait(60)
    return world


@pytest.mark.slow
@pytest.mark.skipif(not any(map(shutil.which, ("promtool", "apt-get"))), reason="Install promtool")
def test_each_alert_fires_on_the_keepers_real_metrics_and_on_nothing_else(troubled, tmp_path):
    promtool("check", "metrics", text=re.sub(r"# TYPE (\S+)", r"# HELP \1 -\n\g<0>", page(troubled)))
    promtool("check", "rules", "--lint=all", "--lint-fatal", RULES)
    # Prometheus's tests begin at the time 0. The crash comes back each minute.
    series = [{"series": 'up{job="rayops-keeper",namespace="ml"}', "values": "0x1700"}]
    for name, value in samples(troubled).items():
        start = max(value - EPOCH, 1) if "time_seconds" in name else value
        series.append({"series": name, "values": f"{start}+{60 * ('Crashed' in name)}x1700"})

    def firing(time, *alerts):
        expected = [{"labels": f'{{alertname="{alert}",name="{name}"}}', "value": 1} for alert, name in alerts]
        query = 'count by (alertname, name) (ALERTS{alertstate="firing"})'
        return {"expr": query, "eval_time": time, "exp_samples": expected}

    lasting = [("RayNotReady", "main"), ("RayCrashLoop", "main"), ("RayChangeFailed", "shop"), ("RayKeeperDown", "")]
    passing = [("RayJobFailed", "train"), ("RayRolledBack", "shop"), ("RayOutOfMemory", "main")]
    overdue = ("RayCronJobOverdue", "nightly")
    checks = [firing("20m", *lasting, *passing), firing("27h", *lasting, overdue)]
    tests = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}],
    }
    (tmp_path / "tests.json").write_text(json.dumps(tests).replace(',name=\\"\\"', ""))
    promtool("test", "rules", tmp_path / "tests.json")
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules} == {alert for alert, _ in (*lasting, *passing, overdue)}


def test_series_do_not_grow_with_a_cron_jobs_jobs_and_outlast_a_restart(world):
    world.run("ray_cron_job", definition=cron_job("1,2,3,4 * * * *", exit_code=1, shutdownAfterJobFinishes=True))
    world.wait(60)
    first = of_records(world)
    world.wait(200)
    world.kill(*world.keepers.running)
    world.wait(10)
    assert (len(world.ray.jobs), len(first), of_records(world)) == (4, 3, first)


def test_past_the_limit_the_oldest_jobs_are_left_out(world, monkeypatch):
    monkeypatch.setattr(product("_keeper.record_metrics"), "MOST_RECORDS", 2)
    world.run("ray_cluster", definition=cluster())
    for name in ("old", "new"):
        world.run("ray_job", definition=job(name, on="main"))
    world.wait(1)
    assert {re.search('name="(.*?)"', series)[1] for series in of_records(world)} == {"main", "new"}
    assert samples(world)["rayops_keeper_records_left_out"] == 1
