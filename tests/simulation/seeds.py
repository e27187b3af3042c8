"""Lives one seed, and says what went wrong."""

import contextlib
import gc

from tests.simulation.history import history
from tests.simulation.lives import Life
from tests.simulation.world import World

_LINES_SHOWN = 80


@contextlib.contextmanager
def lived(seed):
    """Yields the world at the end of that seed's life."""
    # Hardly anything is garbage before the world's end.
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, *thresholds[1:])
    try:
        with World(seed) as world:
            Life(world).live()
            yield world
    finally:
        gc.set_threshold(*thresholds)


def report(world, broken):
    lines, seed = history(world), world.scheduler.seed
    if len(lines) > _LINES_SHOWN:
        half = _LINES_SHOWN // 2
        lines[half:-half] = [f"     ... {len(lines) - 2 * half} more lines"]
    faults = [f"{name}: {how}" for name, how in broken.items()]
    return "\n".join([f"Seed {seed}", *lines, *faults, f"Replay it with: python -m tests.simulation {seed}"])
