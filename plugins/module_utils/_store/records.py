"""Reads and writes Records, whichever kind of object holds them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import cast

from .._common.errors import RayOpsError
from .._common.objects import MANAGED_BY, MANAGER, Json
from .._common.words import listed
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.parallel import in_parallel
from .._kube.resources import CONFIG_MAP, RAY_CLUSTER, SERVICE
from . import config_map, custom_resource
from .encoding import RECORD_LABEL, STATE_LABEL
from .keeper_access import obstacle_to_withholding
from .mending import FieldsDamaged
from .placeholders import has_credentials
from .raycluster import ClusterRecord, ClusterState
from .rayjob import JobRecord
from .record import IN_CONFIG_MAP, IN_RAYCLUSTER, AnyRecord, Record, config_map_name
from .withheld import completed, has_outdated_note, is_withholding, withholding, write_withholding

#: A job's record may hold 256 KiB of its log.
RECORDS_IN_A_PAGE = 10


def read_record(client: Client, kind: type[AnyRecord], name: str, holder: str = "") -> AnyRecord | None:
    """`holder` saves a request where it is known. A RayCluster that someone else made is no record."""
    refusal = None
    try:
        found = client.get(CONFIG_MAP, config_map_name(kind.KIND, name)) if holder != IN_RAYCLUSTER else None
    except ApiError as error:
        # A Role that names the RayCluster, as the keeper's does, gives no right to the ConfigMap.
        if not error.is_permission:
            raise
        found, refusal = None, error
    if found:
        return completed(client, config_map.decode(kind, found))
    if kind is ClusterRecord and holder != IN_CONFIG_MAP:
        with _unless_unavailable(client, name):
            found = client.get(RAY_CLUSTER, name)
    if found and custom_resource.is_record(found):
        return cast(AnyRecord, completed(client, custom_resource.decode(found)))
    if refusal:
        raise refusal
    return None


def read_despite_damage(
    client: Client, name: str, holder: str = ""
) -> tuple[ClusterRecord | None, FieldsDamaged | None]:
    """For a caller that is about to replace or remove the cluster's spec."""
    try:
        return read_record(client, ClusterRecord, name, holder), None
    except FieldsDamaged as damage:
        return completed(client, cast(ClusterRecord, damage.rest)), damage


def read_raycluster(client: Client, name: str) -> Json | None:
    with _unless_unavailable(client, name):
        return client.get(RAY_CLUSTER, name)
    return None


def list_records(client: Client, kind: type[AnyRecord], name: str | None = None, label: str = "") -> list[AnyRecord]:
    """All of the kind that have the label, or the one with that name. One that cannot be listed draws a warning."""
    if name:
        return list(filter(None, [read_record(client, kind, name)]))
    selector = ",".join(filter(None, [f"{RECORD_LABEL}={kind.KIND.lower()}", label]))

    def readable(decode: Callable[[Json], Record], holder: Json) -> Record | None:
        try:
            return decode(holder)
        except RayOpsError as error:
            client.warnings[str(error)] = None
            client.unreadable.add(holder["metadata"]["uid"])
            return None

    found = client.list_all(CONFIG_MAP, partial(readable, partial(config_map.decode, kind)), labelSelector=selector)[0]
    if kind is ClusterRecord:
        with _unless_unavailable(client):
            found += client.list_all(RAY_CLUSTER, partial(readable, custom_resource.decode), labelSelector=selector)[0]
    records = sorted((cast(AnyRecord, record) for record in found if record), key=lambda record: record.name)
    return in_parallel(partial(completed, client), records) if any(map(is_withholding, records)) else records


def list_jobs(client: Client, label: str = "", page: int = RECORDS_IN_A_PAGE) -> list[JobRecord]:
    """Those that can be read, without their logs and credentials. It takes the same memory for any number of logs."""

    def trimmed(holder: Json) -> JobRecord | None:
        try:
            return config_map.decode(JobRecord, holder).without_log()
        except RayOpsError:
            return None

    selector = ",".join(filter(None, [f"{RECORD_LABEL}={JobRecord.KIND.lower()}", label]))
    return list(filter(None, client.with_page_size(page).list_all(CONFIG_MAP, trimmed, labelSelector=selector)[0]))


def record_names(client: Client, kind: type[JobRecord]) -> set[str]:
    """Also of those that are damaged."""
    selector, ending = f"{RECORD_LABEL}={kind.KIND.lower()}", config_map_name(kind.KIND, "")
    found = client.with_page_size(RECORDS_IN_A_PAGE).list_all(
        CONFIG_MAP, lambda holder: holder["metadata"]["name"], labelSelector=selector
    )[0]
    return {name.removesuffix(ending) for name in found}


def write_record(client: Client, record: AnyRecord) -> AnyRecord:
    """Creates it, or updates it if nobody else has since it was read; otherwise raises Conflict."""
    # A stored record begins to withhold its credentials only in a task's edit, which also brings the keeper up to date.
    is_new = not record.uid and not is_withholding(record)
    if is_withholding(record) or (is_new and has_credentials(record) and not obstacle_to_withholding(client, record)):
        return write_withholding(client, record, partial(_write, client))
    return _write(client, record)


def _write(client: Client, record: AnyRecord) -> AnyRecord:
    with _gone_is_a_conflict(record):
        if record.holder == IN_RAYCLUSTER:
            return cast(AnyRecord, custom_resource.write(client, record))
        write = client.update if record.uid else client.create
        return config_map.decode(type(record), write(CONFIG_MAP, config_map.encode(record)))


def write_status(client: Client, record: ClusterRecord, status: Json, state: ClusterState) -> ClusterRecord:
    changed = dataclasses.replace(record, status=status, state=state)
    if record.holder == IN_CONFIG_MAP:
        return record if changed == record else write_record(client, changed)
    is_relabelled = changed.standing != record.metadata["labels"].get(STATE_LABEL, record.standing)
    if state != record.state or is_relabelled or (status != record.status and has_outdated_note(client, record)):
        record = write_record(client, changed)
    with _gone_is_a_conflict(record):
        return custom_resource.write_status(client, record, status)


def withhold_in_children(client: Client, owner: Record) -> None:
    """In those that an earlier release stored, which no task edits. The owner's Role covers their Secrets."""
    kind: type[Record] = JobRecord if owner.KIND == "RayCronJob" else ClusterRecord
    for child in list_records(client, kind) if owner.KIND != ClusterRecord.KIND else ():
        has_own_role = isinstance(child, ClusterRecord) and child.has_keeper and not child.is_kept_with_its_owner
        if owner.owns(child.metadata) and not (has_own_role or is_withholding(child)) and has_credentials(child):
            withhold_in_children(client, child)
            write_record(client, withholding(child))


def delete_record(client: Client, record: Record, *, unless_changed: bool = False) -> None:
    resource = RAY_CLUSTER if record.holder == IN_RAYCLUSTER else CONFIG_MAP
    client.delete(resource, record.ref.name, record.uid, record.metadata["resourceVersion"] if unless_changed else "")


@contextmanager
def _unless_unavailable(client: Client, name: str = "") -> Iterator[None]:
    """`edit` has no right to RayClusters unless the CRD is ours, so a 403 need not mean that there is one."""
    try:
        yield
    except ApiError as error:
        hidden = _recorded_in_rayclusters(client) if error.status == 403 else {}
        if error.status not in (403, 404) or name in hidden:
            raise
        if hidden and not name:
            client.warnings[f"RayCluster {listed(sorted(hidden))} is left out. {error}"] = None
            client.unreadable.update(hidden.values())


def _recorded_in_rayclusters(client: Client) -> dict[str, str]:
    """Names and UIDs, from the owners of their Services, which a suspended cluster has too."""
    if not client.served(RAY_CLUSTER.api_version):
        return {}
    try:
        found: list[Json] = client.list_all(SERVICE, itemgetter("metadata"), labelSelector=f"{MANAGED_BY}={MANAGER}")[0]
    except ApiError as error:
        if not error.is_permission:
            raise
        return {}
    owners = (owner for metadata in found for owner in metadata.get("ownerReferences", ()))
    return {owner["name"]: owner["uid"] for owner in owners if owner["kind"] == IN_RAYCLUSTER}


@contextmanager
def _gone_is_a_conflict(record: Record) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status == 404 and record.uid:
            raise Conflict(f"update the record of {record.name}", 409, error.reason, error.message) from error
        raise
