"""Random lives. RAYOPS_SEEDS says how many."""

import os
import subprocess
import sys

import pytest

from tests.simulation.history import fingerprint
from tests.simulation.invariants import violations
from tests.simulation.seeds import lived, report
from tests.support.playbooks import PROJECT_ROOT

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("RAYOPS_SEEDS", "200")))
BATCH = 25
_PRINT_FINGERPRINTS = "from tests.simulation.test_seeds import fingerprints; print(*fingerprints(range(14)))"


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_the_invariants_hold(first):
    reports = []
    for seed in SEEDS[first : first + BATCH]:
        with lived(seed) as world:
            if broken := violations(world):
                reports.append(report(world, broken))
    if reports:
        pytest.fail("\n\n".join(reports), pytrace=False)


def fingerprints(seeds):
    for seed in seeds:
        with lived(seed) as world:
            yield fingerprint(world)


def test_a_seed_replays_exactly_whatever_ran_before_and_in_any_process():
    here = [*fingerprints(reversed(range(14)))][::-1]
    assert len(set(here)) == len(here)
    for hash_seed in ("1", "2"):
        command, environment = [sys.executable, "-c", _PRINT_FINGERPRINTS], {**os.environ, "PYTHONHASHSEED": hash_seed}
        there = subprocess.run(command, cwd=PROJECT_ROOT, env=environment, capture_output=True, text=True, check=True)
        assert there.stdout.split() == here
