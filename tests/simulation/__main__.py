"""Replays one seed and prints its history, or lives a range of seeds and lists those that fail."""

import argparse
import sys
import time
from collections import Counter

from tests.simulation.history import fingerprint, history
from tests.simulation.invariants import violations
from tests.simulation.seeds import lived


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("last", type=int, nargs="?", help="the last seed of a range")
    parser.add_argument("--requests", action="store_true", help="show every request and every change too")
    options = parser.parse_args()
    counts, seeds, started = Counter(), range(options.seed, (options.last or options.seed) + 1), time.process_time()
    for seed in seeds:
        with lived(seed) as world:
            if options.last is None:
                print(*history(world, with_requests=options.requests), f"Fingerprint {fingerprint(world)}", sep="\n")
            for name, how in violations(world).items():
                print(f"{seed} {name}: {how}", flush=True)
                counts[name] += 1
    if options.last is not None:
        print(*(f"{count:5} {name}" for name, count in counts.most_common()), sep="\n")
        print(f"{len(seeds)} seeds, {(time.process_time() - started) / len(seeds):.3f} s of CPU each")
    return bool(counts)


sys.exit(main())
