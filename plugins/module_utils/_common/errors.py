"""The errors that the collection raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable

MOST_SHOWN = 100


class RayOpsError(Exception):
    """A failure whose message is written for the user and is safe to show."""

    #: Seconds for which another pass is worth trying; 0 for a failure that is final.
    patience = 0.0
    #: Whether it shows that a change does not work, so that not even the keeper tries again.
    is_verdict = False
    #: Whether it says nothing about the change, which another driver may go on with.
    is_interruption = False


class Interrupted(RayOpsError):
    """The run ends, and what it has stored goes on."""

    is_interruption = True


class ManifestError(RayOpsError):
    """Every problem found in a manifest, so that one round of edits can fix them all."""

    def __init__(self, problems: str | Iterable[str]) -> None:
        self.problems = (problems,) if isinstance(problems, str) else tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        cut = f", of which these are the first {MOST_SHOWN}" if len(self.problems) > MOST_SHOWN else ""
        return "\n- ".join((f"The manifest has {len(self.problems)} problems{cut}:", *self.problems[:MOST_SHOWN]))
