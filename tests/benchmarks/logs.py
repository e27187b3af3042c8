"""What a job's log costs the head and the task in memory."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from tests.benchmarks.common import Row, say, time_playbook
from tests.sandbox import full_cluster
from tests.support.accounts import create_account
from tests.support.clusters import names
from tests.support.kube import Kube
from tests.support.manifests import ray_cluster
from tests.support.modules import ModuleRunner
from tests.support.namespaces import fresh_namespace

LINES, MOST_MEGABYTES = 1_000_000, 100
# Both jobs last 20 s or more, so that the task follows a log that grows.
JOB = """
import sys, time
for number in range(int(sys.argv[1])):
    print(f"step {number:07}", "x" * 986)
    if number % 10_000 == 0:
        time.sleep(0.15)
time.sleep(20 if sys.argv[1] == "0" else 5)
"""
# The log's own pages are cache that the kernel gives back, so the sum is of the processes' private memory.
WATCH = """
import glob, os, re, time
def private(path):
    try:
        return sum(map(int, re.findall(r"RssAnon:\\s+(\\d+)", open(path).read())))
    except OSError:
        return 0
peak = 0
while not os.path.exists("/tmp/done"):
    peak = max(peak, sum(map(private, glob.glob("/proc/[0-9]*/status"))))
    time.sleep(0.1)
print(peak * 1024 / 1e6)
"""


def line(number):
    return f"step {number:07} {'x' * 986}\n"


def run_job(server, lines):
    """On a new head. Returns its peak in MB, the playbook's timing, and how many lines were saved in order."""
    with fresh_namespace(server) as name, tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        kube, code = Kube(server, name), Path(folder, "code")
        bench = SimpleNamespace(account=create_account(server, kube, "edit", Path(folder)), folder=Path(folder))
        manifest = ray_cluster(image=server.image, groups={}, rayVersion=server.ray_version)
        ModuleRunner(kubeconfig=bench.account.kubeconfig)("ray_cluster", definition=manifest)
        (head,) = names(kube.list("pods"))
        code.mkdir()
        (code / "job.py").write_text(JOB)
        job = {"name": "job", "cluster": "demo", "entrypoint": f"python job.py {lines}", "working_dir": code}
        variables = {f"rayjob_{key}": value for key, value in {**job, "log_dest": bench.folder / "log"}.items()}
        peak = threads.submit(kube.exec, head, "python", "-c", WATCH, timeout=1800)
        try:
            timing = time_playbook(bench, "playbooks/run_rayjob.yml", **variables)
        finally:
            kube.exec(head, "touch", "/tmp/done")
        with (bench.folder / "log").open() as log:
            steps = (text for text in log if text.startswith("step"))
            return float(peak.result()), timing, sum(text == line(number) for number, text in enumerate(steps))


def within(work, loud, silent):
    measured, more = f"{loud:.0f} MB; silent {silent:.0f} MB", loud - silent
    return Row(work, measured, f"{more:.0f} MB more", f"within {MOST_MEGABYTES} MB", more <= MOST_MEGABYTES)


def measure():
    say("A job that prints 1 GB")
    with full_cluster() as server:
        (silent_head, silent, _), (head, loud, saved) = (run_job(server, lines) for lines in (0, LINES))
    times = f"{loud.seconds:.0f} s; silent {silent.seconds:.0f} s"
    return [
        Row("A job prints 1 GB, and its log is saved", times, f"{saved:,} lines", f"all {LINES:,}", saved == LINES),
        within("The head's peak memory", head, silent_head),
        within("The task's peak memory", loud.megabytes, silent.megabytes),
    ]
