"""Keeps a set's record in step with a repository, and finds what has left it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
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
#: With one of these goes much that no set has, so they are no members.
_NEVER_PRUNED = ("Namespace", "CustomResourceDefinition")


class Members:
    def __init__(self, client: Client, name: str, repository: Repository) -> None:
        """It only reads."""
        sets = read_sets(client)
        self.stored = sets.pop(name, StoredSet(name, {}, {}))
        self._wanted = [ref for ref in repository.entries if ref.kind not in _NEVER_PRUNED]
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

    def has_run(self, ref: Ref, request: str) -> bool:
        """Of a job that deletes itself."""
        return ref not in self.uids and self.stored.members.get(ref, Member()).started == request

    def store(self, client: Client, log: ActionLog, started: Mapping[Ref, str], *, check_mode: bool = False) -> None:
        """`started` has the jobs that delete themselves, each with its request."""
        members = {ref: Member(self.uids.get(ref, ""), started.get(ref, "")) for ref in self._wanted}
        members.update({ref: Member(uid) for ref, uid in self.left.items()})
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

    def note(self, client: Client, applied: Collection[Ref], removed: Collection[Ref]) -> None:
        """After a run. An object that it has not touched is the same, or else no concern of the set's."""
        found = uids_of(client, [ref for ref in self._wanted if ref in applied or ref not in self.uids])
        self.uids = {ref: uid for ref, uid in {**self.uids, **found}.items() if uid}
        self.forget(removed)

    def forget(self, removed: Collection[Ref]) -> None:
        self.left = {ref: uid for ref, uid in self.left.items() if ref not in removed}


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
    users: dict[Ref, str] = {}
    for ref, document in documents.items():
        needed = set() if ref in left else needs_of(document)
        users.update({one: f"{ref.kind} {ref.name}" for one in left if (one.kind, one.name) in needed})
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


def _key(ref: Ref) -> tuple[str, str, str]:
    return ref.api_version.rpartition("/")[0], ref.kind, ref.name
