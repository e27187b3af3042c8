"""Replaces lost Pods where no keeper does, as under a job that runs for days."""

from __future__ import annotations

import math
import time

from ...._common.errors import RayOpsError
from ...._common.words import start_of
from ...._engine.context import Context
from ...._engine.step import Step
from ..kind import ClusterKind
from ..plan.model import HEAL
from .reconcile import Reconciler

_EVERY = 15.0


class Heal(Step):
    """It never waits or fails."""

    def __init__(self, context: Context, name: str) -> None:
        self._reconciler = Reconciler(context, name)
        self._healed = -math.inf
        self._has_failed = False

    def apply(self, kind: ClusterKind) -> None:
        reconciler = self._reconciler
        if kind.record.deleting:
            return
        try:
            pods = reconciler.snapshot(kind.record)
            reconciler.witness.memory.look(pods)
            if time.monotonic() - self._healed < _EVERY and (self._has_failed or not reconciler.witness.has_news(pods)):
                return
            reconciler.run_pass(kind, reconciler.observe(kind.record, HEAL), HEAL)
            self._has_failed = False
        except RayOpsError as error:
            if error.patience:
                # Such as the Lease of a run that has died, which has to be watched until it lapses.
                return
            self._has_failed = True
            kind.context.say(f"{kind.record.name}: cannot be repaired: {start_of(str(error), 300)}")
        self._healed = time.monotonic()
