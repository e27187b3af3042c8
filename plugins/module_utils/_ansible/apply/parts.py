"""What is done for each object of a repository, and for each that has left its set."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..._common.objects import Json, Ref
from ..._common.redact import secrets_in
from ..._engine.actions import TEARDOWN
from ..._engine.diff import describe_documents
from ..._engine.objects.live import read_objects, try_object, write_objects
from ..._engine.objects.others import plan_others
from ..._engine.objects.plan import plan_objects
from ..._engine.plan import Item
from ..._engine.plan_items import items_of_documents
from ..._manifest.repository import Entry, Repository
from ..clusters import ray_cluster
from ..cron_jobs import ray_cron_job
from ..jobs import JobFailed, ray_job
from ..services import ray_service
from ..session import Session
from .part import Part

_WORK_OR_DATA = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "CronJob", "PersistentVolumeClaim")


def _ray_job(session: Session) -> Json:
    """How a job ends is no failure of the run that has started it, nor of every later one."""
    try:
        return ray_job(session)
    except JobFailed as failure:
        session.warnings.append(str(failure).partition("\n")[0])
        return failure.result


WORK: dict[str, Callable[[Session], Json]] = {
    "RayCluster": ray_cluster,
    "RayJob": _ray_job,
    "RayService": ray_service,
    "RayCronJob": ray_cron_job,
}


def parts_of(repository: Repository, params: Json) -> Iterator[Part]:
    """A Namespace goes with every part, since no preview could be made without it."""
    entries = repository.entries.values()
    namespaces = [entry for entry in entries if entry.ref.kind == "Namespace"]
    along = {entry.ref: repository.others_of(entry) for entry in entries if entry.is_ray}
    taken = {other.ref for others in along.values() for other in others}
    for entry in entries:
        if entry.is_ray:
            documents = [one.document for one in (entry, *namespaces, *along[entry.ref])]
            options = {"definition": documents, **_options(entry, params)}
            yield Part(entry.ref, WORK[entry.ref.kind], options, entry.file.label)
        elif entry.ref not in taken:
            documents = [one.document for one in {one.ref: one for one in (*namespaces, entry)}.values()]
            yield Part(entry.ref, partial(_apply_documents, documents), {}, entry.file.label)


def without_its_job(part: Part) -> Part:
    """Only the documents that go along with it."""
    return part._replace(work=partial(_apply_documents, part.options["definition"][1:]), options={})


def removal_of(ref: Ref, uid: str, params: Json) -> Part:
    if ref.kind in WORK:
        return Part(ref, WORK[ref.kind], {"state": "absent", "cluster_timeout": params["wait_timeout"], "wait": True})
    return Part(ref, partial(_remove_document, ref, uid), {})


def _options(entry: Entry, params: Json) -> Json:
    options = {
        "search_path": [entry.file.folder] if entry.file.folder else params["search_path"],
        "replicas_from": "auto",
    }
    if entry.ref.kind == "RayJob":
        # It may run for days. The keeper, or the next run, sees it to its end.
        return {
            **options,
            "wait": False,
            "cluster_timeout": params["wait_timeout"],
            "wait_timeout": 2 * params["wait_timeout"],
        }
    # Only the keeper starts a cron job's jobs.
    return {**options, "keeper": None} if entry.ref.kind == "RayCronJob" else options


def _apply_documents(documents: Sequence[Json], session: Session) -> Json:
    context = session.connect()
    session.scrubber.add(secrets_in(documents))
    session.plan.asks("manifest", documents)
    changes = plan_others(context.client, documents)
    context.plan.add(items_of_documents(changes))
    context.diff = describe_documents(changes)
    for change in changes if session.check_mode else ():
        context.log.add_object(change)
    write_objects(context.client, () if session.check_mode else changes, context.log)
    return {}


def _remove_document(ref: Ref, uid: str, session: Session) -> Json:
    context = session.connect()
    live = {key: obj for key, obj in read_objects(context.client, (), [ref]).items() if obj["metadata"]["uid"] == uid}
    changes = plan_objects((), live)
    context.plan.add(
        Item(f"{ref.kind} {ref.name}", "is removed", uid, ends_work=_is_a_loss(one)) for one in live.values()
    )
    context.diff = describe_documents(changes)
    for change in changes if session.check_mode else ():
        try_object(context.client, change)
        context.log.add_object(change, TEARDOWN)
    write_objects(context.client, () if session.check_mode else changes, context.log, TEARDOWN)
    return {}


def _is_a_loss(live: Json) -> bool:
    return bool(live.get("status", {}).get("active")) if live["kind"] == "Job" else live["kind"] in _WORK_OR_DATA
