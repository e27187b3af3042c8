"""The record of a RayJob."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common.objects import Json
from .record import Record, State


@dataclass(frozen=True)
class JobState(State):
    #: A hash of what is run and where, uploaded code included.
    identity: str = ""
    #: The digest of the uploaded code.
    package: str = ""
    #: How often a task has started the job anew. Retries do not count.
    restarts: int = 0
    #: The suffix of the attempt's job id and of its cluster's name.
    attempt: str = ""
    #: The `status` and `attempt` of one that has to be stopped, and its cluster removed, before this one starts.
    previous: Json = field(default_factory=dict)
    #: The `reason` and `message` of a stop, stored before Ray is asked, since Ray will only say STOPPED.
    stopping: Json = field(default_factory=dict)
    #: The strongest cleanup that has been done.
    cleaned: str = ""
    #: How many lines come before the stored end of the log.
    log_offset: int = 0


@dataclass(frozen=True)
class JobRecord(Record):
    KIND = "RayJob"
    STATE = JobState

    state: JobState = field(default_factory=JobState)

    @property
    def spec(self) -> Json:
        return dict(self.document["spec"])

    def cluster_fields(self) -> Json:
        return dict(self.spec.get("rayClusterSpec", {}))

    def intent(self) -> object:
        return self.generation, self.state.identity, self.state.restarts
