"""Reads and writes Records, whichever kind of object holds them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from .._common.objects import Json
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.resources import CONFIG_MAP, RAY_CLUSTER
from . import config_map, custom_resource
from .encoding import RECORD_LABEL
from .raycluster import ClusterRecord, ClusterState
from .record import IN_CONFIG_MAP, IN_RAYCLUSTER, AnyRecord, Record, config_map_name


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
        return config_map.decode(kind, found)
    found = read_raycluster(client, name) if kind is ClusterRecord and holder != IN_CONFIG_MAP else None
    if found and custom_resource.is_record(found):
        return cast(AnyRecord, custom_resource.decode(found))
    if refusal:
        raise refusal
    return None


def read_raycluster(client: Client, name: str) -> Json | None:
    with _unless_unavailable():
        return client.get(RAY_CLUSTER, name)
    return None


def list_records(client: Client, kind: type[AnyRecord], name: str | None = None, label: str = "") -> list[AnyRecord]:
    """All of the kind that have the label, or the one with that name."""
    if name:
        return list(filter(None, [read_record(client, kind, name)]))
    selector = ",".join(filter(None, [f"{RECORD_LABEL}={kind.KIND.lower()}", label]))
    records = client.list_all(CONFIG_MAP, partial(config_map.decode, kind), labelSelector=selector)[0]
    if kind is ClusterRecord:
        with _unless_unavailable():
            found = client.list_all(RAY_CLUSTER, custom_resource.decode, labelSelector=selector)[0]
            records += cast("list[AnyRecord]", found)
    return sorted(records, key=lambda record: record.name)


def write_record(client: Client, record: AnyRecord) -> AnyRecord:
    """Creates it, or updates it if nobody else has since it was read; otherwise raises Conflict."""
    with _gone_is_a_conflict(record):
        if record.holder == IN_RAYCLUSTER:
            return cast(AnyRecord, custom_resource.write(client, record))
        write = client.update if record.uid else client.create
        return config_map.decode(type(record), write(CONFIG_MAP, config_map.encode(record)))


def write_status(client: Client, record: ClusterRecord, status: Json, state: ClusterState) -> ClusterRecord:
    if record.holder == IN_CONFIG_MAP:
        changed = dataclasses.replace(record, status=status, state=state)
        return record if changed == record else write_record(client, changed)
    if state != record.state:
        record = write_record(client, dataclasses.replace(record, state=state))
    with _gone_is_a_conflict(record):
        return custom_resource.write_status(client, record, status)


def delete_record(client: Client, record: Record) -> None:
    client.delete(RAY_CLUSTER if record.holder == IN_RAYCLUSTER else CONFIG_MAP, record.ref.name, record.uid)


@contextmanager
def _unless_unavailable() -> Iterator[None]:
    """Without the CRD, `edit` has no right to RayClusters, so the answer is 403 as often as 404."""
    try:
        yield
    except ApiError as error:
        if error.status not in (403, 404):
            raise


@contextmanager
def _gone_is_a_conflict(record: Record) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status == 404 and record.uid:
            raise Conflict(f"update the record of {record.name}", 409, error.reason, error.message) from error
        raise
