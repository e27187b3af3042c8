"""What a task's edit is made of, for every kind that owns clusters."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._common.errors import RayOpsError
from ..._common.objects import Json
from ..._engine.objects.others import with_others
from ..._store.record import AnyRecord
from ..raycluster.edit.exposure import with_exposure_noted


@dataclass(frozen=True)
class OwnerChange:
    #: None keeps the stored spec.
    document: Json | None = None
    others: tuple[Json, ...] = ()
    #: The task's `state`.
    state: str | None = None
    #: Only those that were given. They are stored, since the next cluster needs them when a later task omits them.
    settings: Json = field(default_factory=dict)
    keeper: Json = field(default_factory=dict)

    def apply(self, record: AnyRecord, *, stays_suspended: bool) -> AnyRecord:
        """`stays_suspended` counts where neither `state` nor the manifest says."""
        if record.deleting:
            raise RayOpsError(
                f"{record.KIND} {record.name} is being torn down. Run the teardown to its end, then deploy again."
            )
        document = self.document or record.document
        spec = dict(document["spec"])
        written = spec.pop("suspend", stays_suspended)
        if self.state == "suspended" if self.state else written:
            spec["suspend"] = True
        keeper = {**record.state.keeper, **self.keeper}
        edited = with_others(record.with_document({**document, "spec": spec}), self.others).with_state(
            settings={**record.state.settings, **self.settings}, keeper=keeper
        )
        return with_exposure_noted(edited, self.others)
