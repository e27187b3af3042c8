"""What the modules for the kinds that own clusters share."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .._common.objects import Json
from .._engine.context import Context
from .._engine.driver import begin
from .._engine.kind import Kind
from .._engine.plan import Item
from .._engine.plan_items import title_of
from .._engine.proposal import Proposal
from .._kinds.owner.edit import OwnerChange
from .._kinds.owner.family import Family
from .._kinds.raycronjob.kind import own_jobs
from .._kinds.raycronjob.plan import is_active
from .._kube.client import Client
from .._manifest.load import Manifest
from .._store.raycluster import ClusterRecord
from .._store.raycronjob import CronRecord
from .._store.rayjob import JobRecord
from .._store.record import AnyRecord, Record
from .._store.records import read_record
from .clusters import other_documents
from .drive import drive
from .options import given_keeper, given_settings
from .session import Session


def owner_change(session: Session, document: Json | None, manifest: Manifest | None, namespace: str) -> OwnerChange:
    params, others = session.params, other_documents(manifest, namespace)
    return OwnerChange(document, others, params["state"], given_settings(params), given_keeper(params))


def tear_down(
    session: Session,
    context: Context,
    of: type[AnyRecord],
    name: str,
    make_kind: Callable[[Context, AnyRecord], Kind[AnyRecord]],
) -> AnyRecord | None:
    """Returns the record that there was."""

    def mark() -> Kind[AnyRecord] | None:
        live = read_record(context.client, of, name)
        proposal = Proposal(live, live.with_state(deleting=True)) if live else None
        jobs = own_jobs(context, live) if isinstance(live, CronRecord) else [live]
        unfinished = (job for job in jobs if isinstance(job, JobRecord) and is_active(job))
        context.plan.add(
            Item(title_of(job), "is ended before it has finished", job.uid, ends_work=True) for job in unfinished
        )
        return begin(context, proposal, make_kind, check_mode=session.check_mode) if proposal else None

    kind = session.until_done(mark)
    if kind and not session.check_mode:
        drive(session, kind)
    return kind.record if kind else None


def incidents_of(client: Client, owner: Record, clusters: Iterable[str]) -> list[Json]:
    """With those of the clusters that it still has."""
    found = (read_record(client, ClusterRecord, name) for name in clusters)
    own = [Family(cluster) for cluster in found if cluster and owner.owns(cluster.metadata)]
    return list(Family(owner, own).incidents())
