"""The record of a RayJob."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._common.objects import Json
from .._render.labels import CLUSTER
from .record import Record, State

CRON_JOB_LABEL = "ray.io/cronjob-name"


@dataclass(frozen=True)
class JobState(State):
    #: A hash of what is run and where, uploaded code included.
    identity: str = ""
    #: The digest of the uploaded code.
    package: str = ""
    #: Whether that code holds a credential, which could be guessed with the digest and the rest of the code.
    code_has_credentials: bool = False
    #: How often a task has started the job anew. Retries do not count.
    restarts: int = 0
    #: The suffix of the attempt's job id and of its cluster's name.
    attempt: str = ""
    #: The `status` and `attempt` of one that has to be stopped, and its cluster removed, before this one starts.
    previous: Json = field(default_factory=dict)
    #: What remembers the attempt once it is submitted: a head's process, or a fault-tolerant cluster. Stored before.
    submitted_to: str = ""
    #: The `reason` and `message` of a stop, stored before Ray is asked, since Ray will only say STOPPED.
    stopping: Json = field(default_factory=dict)
    #: The strongest cleanup that has been done.
    cleaned: str = ""
    #: 0 if the stored log is all of it.
    log_offset: int = 0
    #: The digest of the code that is stored for the keeper.
    stored_code: str = ""
    #: Whether stored code is in a Secret. False in a record of an earlier release, until a task has moved it.
    code_in_secret: bool = False
    #: Patterns of the files to bring back. No cleanup is done until they are `fetched`.
    artifacts: tuple[str, ...] = ()
    fetched: bool = False
    #: Tells the files that were fetched from others of the same names.
    receipt: str = ""
    #: The worker groups whose new counts and bounds the running cluster has yet to get.
    recounted: tuple[str, ...] = ()
    #: UID of the last head whose eviction by Kueue has been dealt with.
    evicted_head: str = ""
    #: The options max_recoveries, retry_in_place and fail_on_exit_codes, where they were given.
    recovery: Json = field(default_factory=dict)
    #: How many attempts came before this one, since a task last started the job anew.
    earlier_attempts: int = 0
    #: The first of those and the last ones. See `_kinds/rayjob/attempts.py`.
    attempts: tuple[Json, ...] = ()
    #: This attempt's tasks and actors that had failed when it did.
    failed_work: tuple[Json, ...] = ()


@dataclass(frozen=True)
class JobRecord(Record):
    KIND = "RayJob"
    STATE = JobState

    state: JobState = field(default_factory=JobState)

    @property
    def spec(self) -> Json:
        return dict(self.document["spec"])

    @property
    def selected_cluster(self) -> str:
        return str(self.spec.get("clusterSelector", {}).get(CLUSTER, ""))

    def own_standing(self) -> str:
        phase = str(self.status.get("jobDeploymentStatus", "Initializing"))
        if phase == "Complete":
            return "Succeeded" if self.status.get("jobStatus") == "SUCCEEDED" else "Stopped"
        has_failed_to_start = any(one["phase"] == "failed" for one in self.state.operations.values())
        if has_failed_to_start and not self.spec.get("suspend"):
            return "Failed"
        return "Queued" if self.status.get("reason") == "Queued" else phase

    def without_log(self) -> JobRecord:
        attempts = tuple({**attempt, "log": "", "failed_work": []} for attempt in self.state.attempts)
        return super().without_log().with_state(attempts=attempts, failed_work=())

    def labels(self) -> dict[str, str]:
        written = self.document["metadata"].get("labels", {})
        return {**super().labels(), **({CRON_JOB_LABEL: written[CRON_JOB_LABEL]} if CRON_JOB_LABEL in written else {})}

    def cluster_fields(self) -> Json:
        return dict(self.spec.get("rayClusterSpec", {}))

    def intent(self) -> object:
        return super().intent(), self.state.identity, self.state.restarts

    def asks(self) -> Json:
        """Counts, deadlines and cleanup rules apply to the job as it goes."""
        run = self.state.identity, self.state.restarts
        return {"run": run, "suspend": self.spec.get("suspend"), "deleting": self.deleting}

    def asked_for(self) -> object:
        """A stop is an action by itself."""
        return Record.asked_for(self.with_state(stopping={}))
