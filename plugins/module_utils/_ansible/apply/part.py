"""One object of a repository, applied or removed by the same code as in a task of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._engine.context import Context
from ..._engine.plan import Digest, RunPlan
from ..._kube.client import Client
from ..session import Session, unexpected


class Part(NamedTuple):
    ref: Ref
    #: A module's, or the like.
    work: Callable[[Session], Json]
    #: Its own, beside the task's.
    options: Json
    #: The file that has it, for messages.
    file: str = ""

    @property
    def title(self) -> str:
        return f"{self.ref.kind} {self.ref.name}"


@dataclass(frozen=True)
class Outcome:
    part: Part
    plan: RunPlan
    result: Json = field(default_factory=dict)
    actions: Sequence[Json] = ()
    error: str = ""
    #: Whether it was not tried, since something that it needs has failed.
    is_skipped: bool = False
    diff: str = ""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class _PartSession(Session):
    """It shares the task's connection."""

    def __init__(
        self, whole: Session, part: Part, client: Client, adapt: Callable[[Context], None], *, check_mode: bool
    ) -> None:
        shared = {key: value for key, value in whole.params.items() if key not in ("src", "definition", "set", "prune")}
        params = defaultdict(lambda: None, {**shared, "name": part.ref.name, **part.options})
        super().__init__(params, check_mode=check_mode, diff=False, show=whole.show, is_abandoned=whole.is_abandoned)
        self._client = client
        self._adapt = adapt

    def connect(self, name: str | None = None, written_namespace: str | None = None) -> Context:
        context = self.open(self._client, name)
        self._adapt(context)
        return context


def run_part(
    whole: Session,
    part: Part,
    client: Client,
    *,
    check_mode: bool,
    approved: Digest | None = None,
    adapt: Callable[[Context], None] = lambda _context: None,
) -> Outcome:
    session, result, message = _PartSession(whole, part, client, adapt, check_mode=check_mode), dict[str, object](), ""
    session.plan.approved = approved
    try:
        result = part.work(session)
    except RayOpsError as error:
        message = str(error)
    except Exception as error:  # noqa: BLE001
        message = unexpected(error)
    context, shown = session.close(), session.shown
    outcome = Outcome(part, session.plan, result, error=shown(message), warnings=tuple(shown(session.warnings)))
    if not context:
        return outcome
    return replace(outcome, actions=context.log.to_json(), diff=shown(context.diff), notes=tuple(shown(context.notes)))
