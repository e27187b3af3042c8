"""Prints each figure beside its target. Name suites to run only those: python -m tests.benchmarks keeper"""

import os
import platform
import sys

from tests.benchmarks import (
    applying,
    keeper,
    keeper_load,
    kuberay,
    logs,
    recovery,
    replacing,
    repository,
    retries,
    rollout,
    status,
    waiting,
)
from tests.benchmarks.common import say

SUITES = {
    "kuberay": kuberay.with_ray,
    "creating": kuberay.creating,
    "peer": applying.against_the_peer,
    "size": applying.at_size,
    "keeper": keeper.measure,
    "cron": keeper_load.with_cron_jobs,
    "quiet": keeper_load.with_running_jobs,
    "silent": keeper_load.with_silent_heads,
    "replacing": replacing.measure,
    "status": status.measure,
    "overview": status.of_everything,
    "repository": repository.measure,
    "retries": retries.measure,
    "recovery": recovery.measure,
    "waiting": waiting.measure,
    "logs": logs.measure,
    "rollout": rollout.measure,
    "largest": applying.at_the_largest,
}
MET = {True: "yes", False: "NO", None: ""}


def main():
    chosen = sys.argv[1:] or list(SUITES)
    if not set(chosen) <= set(SUITES):
        sys.exit(f"Choose among: {', '.join(SUITES)}")
    lines = []
    for name in chosen:
        for row in SUITES[name]():
            lines.append(f"| {row.work} | {row.measured} | {row.result} | {row.target} | {MET[row.met]} |")
            # At once, so that a suite that fails an hour later loses none of the earlier ones.
            say(lines[-1])
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Result | Target | Met |\n|---|---|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    main()
