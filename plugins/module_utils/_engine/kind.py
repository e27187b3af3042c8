"""A Kind: what a driver needs to know of one record. It lives for as long as the driver does."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._kube.client import Client
from .._store.record import AnyRecord
from .._store.records import write_record
from .context import Context, Superseded, Wait
from .operation import FAILED, WHOLE, operations_of
from .plan import Item

if TYPE_CHECKING:
    from .step import Step


class Stale(Exception):
    """Ends a pass that has only now got its Lease. The driver observes again, and then acts."""

    def __init__(self, kind: Kind[Any]) -> None:
        self.kind = kind


@dataclass
class Child:
    """A record that a parent has written, and how the driver's last pass over it ended."""

    kind: Kind[Any]
    #: None once it has nothing left to do.
    wait: Wait | None = dataclasses.field(default_factory=Wait)
    error: RayOpsError | None = None
    #: Whether the parent's current pass has asked for it. The driver drops the others.
    is_needed: bool = True

    def outcome(self) -> Wait | None:
        """For a step that depends on it."""
        if self.error:
            raise self.error
        return self.wait


class Kind(Generic[AnyRecord]):
    #: The key of the operation that it works on.
    operation = WHOLE
    #: How long errors may last before they end an operation that has stored no timeout.
    timeout = 600.0

    def __init__(self, context: Context, record: AnyRecord) -> None:
        self.context = context
        self.client = context.client
        #: As last read or stored.
        self.record = record
        #: What the task asked for, of `Record.asks`. A record that says otherwise supersedes it.
        self.claims: Json = {}
        self.parent: Kind[Any] | None = None
        self.children: dict[str, Child] = {}
        #: Set where the next pass is known to have work, which then takes the Lease before it observes.
        self.expects_work = False
        #: An error that is yet to be stored as the operation's end.
        self.failure: RayOpsError | None = None
        self.is_deleted = False
        #: The seconds until a step falls due that no task waits for.
        self.later: float | None = None
        self._since: dict[str, float] = {}

    def plan(self) -> Iterable[Step]:
        """Observes, and gives the whole way from there to what was asked for."""
        raise NotImplementedError

    def take(self, step: Step) -> Wait | None:
        return step.apply(self)

    def plan_items(self) -> Iterator[Item]:
        """What a run's plan has to show beside the edit of the record."""
        return iter(())

    def conclude(self, wait: Wait | None) -> Wait | None:
        """The last word on a pass."""
        return wait

    def failed(self, error: RayOpsError) -> AnyRecord | None:
        """The record once the error has ended its operation; None if there is none for it to end."""
        return None

    def explained(self, error: RayOpsError) -> RayOpsError:
        """With what the failure has left."""
        return error

    @property
    def stored_failure(self) -> str:
        operation = None if self.record.deleting else operations_of(self.record).get(self.operation)
        return operation.message if operation and operation.phase == FAILED else ""

    def read(self) -> bool:
        """Whether the record is still there. That is a surprise unless it was being deleted."""
        before = self.record
        live = self.context.records.get(type(before), before.name, before.holder)
        if not live or live.uid != before.uid:
            if before.deleting or self.deletes_itself():
                self.is_deleted = True
                return False
            raise Superseded(before, is_removed=True)
        if live.is_older_than(before):
            # An informer has yet to hear of this driver's own write.
            return True
        if self.is_superseded_by(live):
            raise Superseded(before, is_removed=live.deleting)
        if live.intent() != before.intent():
            self.children, self.failure, self._since = {}, None, {}
        self.record = live
        return True

    def is_superseded_by(self, live: AnyRecord) -> bool:
        asks = live.asks() if self.claims else {}
        return any(asks.get(key) != value for key, value in self.claims.items())

    def deletes_itself(self) -> bool:
        return False

    def lock(self) -> Client:
        """Before any step that changes something. Returns the client to write with."""
        if self.parent:
            self.parent.lock()
        if self.context.locks.take(self.record):
            raise Stale(self)
        return self.context.locks.writer(self.record)

    def rest(self) -> None:
        """Before something that takes long and needs no Lease."""
        if self.context.locks.is_acting:
            self.context.locks.stay(self.record)

    def store(self, record: AnyRecord) -> bool:
        """Whether it differed. Raises Conflict if somebody else has written it since this pass read it."""
        record = dataclasses.replace(record, metadata=self.record.metadata)
        if record == self.record:
            return False
        self.record = write_record(self.lock(), record)
        return True

    def child(self, key: str, write: Callable[[], Kind[Any]]) -> Child:
        """`write` stores the child's record, the first time. From then on the driver runs its passes."""
        if key not in self.children:
            self.children[key] = Child(write())
            self.children[key].kind.parent = self
        self.children[key].is_needed = True
        return self.children[key]

    def lasted(self, what: str) -> float:
        """The seconds since this was first asked."""
        return time.monotonic() - self._since.setdefault(what, time.monotonic())

    def is_first(self, what: str) -> bool:
        is_first = what not in self._since
        self.lasted(what)
        return is_first

    def ended(self, what: str) -> None:
        self._since.pop(what, None)


class Errand(Kind[AnyRecord]):
    """For steps that are known beforehand."""

    def __init__(self, context: Context, record: AnyRecord, steps: Sequence[Step]) -> None:
        super().__init__(context, record)
        self._steps = steps

    def plan(self) -> Iterable[Step]:
        return self._steps
