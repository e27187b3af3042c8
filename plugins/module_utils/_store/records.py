"""Reads and writes a cluster's Record, whichever kind of object holds it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager

from .._common.objects import Json
from .._kube.client import Client
from .._kube.errors import ApiError, Conflict
from .._kube.resources import CONFIG_MAP, RAY_CLUSTER
from . import config_map
from . import custom_resource as raycluster
from .encoding import RECORD_LABEL, record_name
from .raycluster import IN_CONFIG_MAP, IN_RAYCLUSTER, Record, RecordState

SELECTOR = f"{RECORD_LABEL}=raycluster"


def read_record(client: Client, cluster: str, kind: str = "") -> Record | None:
    """`kind` saves a request where it is known. A RayCluster that someone else made is no record."""
    found = client.get(CONFIG_MAP, record_name(cluster)) if kind != IN_RAYCLUSTER else None
    if found:
        return config_map.decode(found)
    found = read_raycluster(client, cluster) if kind != IN_CONFIG_MAP else None
    return raycluster.decode(found) if found and raycluster.is_record(found) else None


def read_raycluster(client: Client, name: str) -> Json | None:
    with _unless_unavailable():
        return client.get(RAY_CLUSTER, name)
    return None


def list_records(client: Client) -> list[Record]:
    records = client.list_all(CONFIG_MAP, config_map.decode, labelSelector=SELECTOR)[0]
    with _unless_unavailable():
        records += client.list_all(RAY_CLUSTER, raycluster.decode, labelSelector=SELECTOR)[0]
    return sorted(records, key=lambda record: record.name)


def write_record(client: Client, record: Record) -> Record:
    """Creates it, or updates it if nobody else has since it was read; otherwise raises Conflict."""
    with _gone_is_a_conflict(record):
        if record.kind == IN_RAYCLUSTER:
            return raycluster.write(client, record)
        write = client.update if record.uid else client.create
        return config_map.decode(write(CONFIG_MAP, config_map.encode(record)))


def write_status(client: Client, record: Record, status: Json, state: RecordState) -> Record:
    if record.kind == IN_CONFIG_MAP:
        changed = dataclasses.replace(record, status=status, state=state)
        return record if changed == record else write_record(client, changed)
    if state != record.state:
        record = write_record(client, dataclasses.replace(record, state=state))
    with _gone_is_a_conflict(record):
        return raycluster.write_status(client, record, status)


def delete_record(client: Client, record: Record) -> None:
    holder = owner_reference(record)
    client.delete(RAY_CLUSTER if record.kind == IN_RAYCLUSTER else CONFIG_MAP, holder["name"], record.uid)


def owner_reference(record: Record) -> Json:
    resource, name = (
        (RAY_CLUSTER, record.name) if record.kind == IN_RAYCLUSTER else (CONFIG_MAP, record_name(record.name))
    )
    # Without blockOwnerDeletion, which needs a right on finalizers that OpenShift enforces and `edit` lacks.
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "name": name,
        "uid": record.uid,
        "controller": True,
    }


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
