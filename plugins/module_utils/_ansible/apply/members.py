"""Keeps a set's record in step with a repository, and finds what has left it."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable
from functools import partial

from ..._common.errors import RayOpsError
from ..._common.objects import Ref
from ..._engine.actions import CHANGED, MISSING, ActionLog
from ..._engine.objects.live import read_objects
from ..._kinds.rayjob.rules import is_finished
from ..._kube.client import Client
from ..._kube.errors import Conflict
from ..._kube.parallel import in_parallel
from ..._manifest.repository import Repository, needs_of
from ..._store.raycluster import ClusterRecord
from ..._store.raycronjob import CronRecord
from ..._store.rayjob import JobRecord
from ..._store.rayservice import ServiceRecord
from ..._store.record import Record
from ..._store.records import list_jobs, list_records, read_record
from ..._store.sets import Member, StoredSet, read_sets, write_set

_RECORDS: dict[str, type[Record]] = {kind.KIND: kind for kind in (ClusterRecord, JobRecord, ServiceRecord, CronRecord)}
#: Before a job's request, until the job is known to have been stored.
_BEGUN = "?"


class Members:
    def __init__(self, client: Client, name: str, repository: Repository) -> None:
        """It only reads."""
        sets = read_sets(client)
        self.stored = sets.pop(name, StoredSet(name, {}, {}))
        if self.stored.ref in repository.entries:
            raise RayOpsError(f"ConfigMap {self.stored.ref.name} is the set's own record. Rename it, or the set.")
        self._wanted = [ref for ref in repository.entries if _is_of_the_namespace(client, ref)]
        # Another version of an API has the same objects.
        staying = {_key(ref) for ref in (*repository.entries, *(ref for one in sets.values() for ref in one.members))}
        gone = {ref: one.uid for ref, one in self.stored.members.items() if _key(ref) not in staying}
        uids = uids_of(client, [*gone, *self._wanted])
        #: With their UIDs, those that have left the set and are still there.
        self.left = {ref: uid for ref, uid in gone.items() if uid and uids[ref] == uid}
        #: Those that an interrupted run may or may not have made.
        self.doubtful = [ref for ref, uid in gone.items() if uids[ref] and not uid]
        #: Those of the repository that exist.
        self.uids = {ref: uids[ref] for ref in self._wanted if uids[ref]}
        #: By job that deletes itself, what was started last.
        self._started = {ref: one.started for ref, one in self.stored.members.items() if one.started}
        self._lock = threading.Lock()

    def has_run(self, ref: Ref, request: str) -> bool | None:
        """Of a job that deletes itself. None if a run was interrupted just as it started that."""
        started = "" if ref in self.uids else self._started.get(ref)
        return None if started == _BEGUN + request else started == request

    def note_start(self, client: Client, ref: Ref, request: str, *, is_certain: bool) -> None:
        """An empty `request` says that it has not started after all."""
        with self._lock:
            self._started[ref] = request if is_certain or self._started.get(ref) == request else _BEGUN + request
            self.store(client, ActionLog())

    def store(self, client: Client, log: ActionLog, *, check_mode: bool = False) -> None:
        uids = {**dict.fromkeys(self._started, ""), **dict.fromkeys(self._wanted, ""), **self.uids, **self.left}
        members = {ref: Member(uid, self._started.get(ref, "")) for ref, uid in uids.items()}
        if members == self.stored.members:
            return
        is_new, target = not self.stored.metadata, self.stored._replace(members=members)
        try:
            self.stored = self.stored if check_mode else write_set(client, target)
        except Conflict as error:
            raise RayOpsError(
                f"Another run is applying the set {target.name}, or ConfigMap {target.ref.name} is somebody else's. "
                "Run again once that has ended, or choose another name."
            ) from error
        if not any(target.ref.name in action["names"] for action in log.to_json()):
            log.add("create" if is_new else "update", "ConfigMap", MISSING if is_new else CHANGED, target.ref.name)

    def note(self, client: Client, applied: Collection[Ref]) -> None:
        """After a run. An object that it has not touched is the same, or else no concern of the set's."""
        found = uids_of(client, [ref for ref in self._wanted if ref in applied or ref not in self.uids])
        self.uids = {ref: uid for ref, uid in {**self.uids, **found}.items() if uid}

    def note_pruning(self, removed: Collection[Ref]) -> None:
        self.left = {ref: uid for ref, uid in self.left.items() if ref not in removed}
        self._started = {ref: one for ref, one in self._started.items() if ref in self.left or ref in self._wanted}


def users_of(client: Client, left: Collection[Ref], repository: Repository) -> dict[Ref, str]:
    """For each of those that something which stays may need, one such thing. It need not be in the set."""
    jobs = [job for job in list_jobs(client) if not is_finished(job)]
    records = [
        *jobs,
        *(one for kind in (ClusterRecord, ServiceRecord, CronRecord) for one in list_records(client, kind)),
    ]
    documents = {
        Ref("ray.io/v1", one.KIND, one.name): one.document for one in records if not one.metadata.get("ownerReferences")
    }
    documents.update({ref: entry.document for ref, entry in repository.entries.items()})
    documents.update(read_objects(client, (), [ref for ref in left if ref.kind not in _RECORDS]))
    users: dict[Ref, str] = {}
    staying = [ref for ref in documents if ref not in left]
    # What is spared stays too, and is added to the list as that is read.
    for ref in staying:
        needed = needs_of(documents.get(ref, {}))
        spared = [one for one in left if (one.kind, one.name) in needed and one not in users]
        users.update(dict.fromkeys(spared, f"{ref.kind} {ref.name}"))
        staying += spared
    return users


def uids_of(client: Client, refs: Iterable[Ref]) -> dict[Ref, str]:
    """Empty for one that is not there."""
    refs = list(refs)
    return dict(zip(refs, in_parallel(partial(_uid, client), refs)))


def _uid(client: Client, ref: Ref) -> str:
    if ref.kind in _RECORDS:
        record = read_record(client, _RECORDS[ref.kind], ref.name)
        return record.uid if record else ""
    return "".join(obj["metadata"]["uid"] for obj in read_objects(client, (), [ref]).values())


def _is_of_the_namespace(client: Client, ref: Ref) -> bool:
    """Any other may be in another namespace's set too, or hold much that no set has. So it is never pruned."""
    resource = None if ref.kind in _RECORDS else client.resource(ref.api_version, ref.kind)
    return not resource or resource.namespaced


def _key(ref: Ref) -> tuple[str, str, str]:
    return ref.api_version.rpartition("/")[0], ref.kind, ref.name
