"""An operation: a change as it is stored with its edit, so that any driver can go on with it.

Any driver with the rights continues one that is running, and none continues one that has failed. Only a new run
starts that again.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

from .._common.clock import timestamp
from .._common.objects import Json
from .._common.redact import Scrubber
from .._common.words import start_of
from .._store.history import outcome_of, with_outcome
from .._store.placeholders import credentials_in
from .._store.record import AnyRecord, Record

RUNNING, DONE, FAILED = "running", "done", "failed"
#: The key of an operation that concerns the whole record. Only a cluster has others, for some of its groups.
WHOLE = "whole"
_LONGEST_MESSAGE = 2000


@dataclass(frozen=True)
class Operation:
    phase: str = RUNNING
    #: When, and with which generation of the spec.
    begun: str = ""
    generation: int = 0
    #: For each thing that has to start or to go; None where nobody set a deadline.
    timeout: float | None = None
    #: What else the kind needs to go on, such as a rollout's bounds and force.
    terms: Json = field(default_factory=dict)
    #: Why it failed.
    message: str = ""

    @property
    def rolls(self) -> bool:
        """Whether it brings the current revision to run, unlike a scale."""
        return bool(self.terms.get("rolls", True))


def operations_of(record: Record) -> dict[str, Operation]:
    names = {item.name for item in dataclasses.fields(Operation)}
    return {
        key: Operation(**{name: value for name, value in stored.items() if name in names})
        for key, stored in record.state.operations.items()
    }


def phase_of(record: Record, key: str = WHOLE) -> str:
    """Empty where there is none, as in a record of a release before 0.3.0."""
    return str(record.state.operations.get(key, {}).get("phase", ""))


def started(record: AnyRecord, operation: Operation, now: float, key: str = WHOLE) -> AnyRecord:
    """It inherits the operations on other parts that are still running."""
    others = {} if key == WHOLE else record.state.operations
    inherited = {name: stored for name, stored in others.items() if stored["phase"] == RUNNING}
    stored = {name: value for name, value in vars(operation).items() if value not in ("", None, {})}
    start = {"begun": timestamp(now), "generation": record.generation}
    record = with_outcome(record, "running") if operation.rolls and outcome_of(record) == "failed" else record
    return record.with_state(operations={**inherited, key: {**stored, **start}})


def done(record: AnyRecord, key: str = WHOLE) -> AnyRecord:
    if phase_of(record, key) in ("", DONE):
        return record
    return _with_phase(record, key, DONE, message="")


def failed(record: AnyRecord, message: str, key: str = WHOLE) -> AnyRecord:
    """A revision that has not worked yet fails with the operation that brought it."""
    rolls = operations_of(record).get(key, Operation()).rolls
    record = with_outcome(record, "failed") if rolls and outcome_of(record) == "running" else record
    return _with_phase(record, key, FAILED, message=storable(message, record))


def storable(message: str, record: Record) -> str:
    """It may quote a credential, and outlives the spec by which that could be recognised."""
    return start_of(Scrubber(credentials_in(record)).scrub(message), _LONGEST_MESSAGE)


def _with_phase(record: AnyRecord, key: str, phase: str, **more: str) -> AnyRecord:
    stored = record.state.operations
    return record.with_state(operations={**stored, key: {**stored.get(key, {}), "phase": phase, **more}})
