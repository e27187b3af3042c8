"""The credentials of the jobs and services on a cluster, whose runtime environments and configs Ray logs."""

from __future__ import annotations

from .._kube.client import Client
from .._kube.errors import ApiError
from .._ray.jobs import LocalCode
from .._store.code import stored_code
from .._store.placeholders import credentials_in, placeholders_in
from .._store.rayjob import JobRecord
from .._store.rayservice import ServiceRecord
from .._store.record import Record
from .._store.records import list_jobs, list_records
from .._store.withheld import completed
from .pod_secrets import PodSecrets


def add_secrets_of_its_work(secrets: PodSecrets, client: Client, cluster: str, label: str = "") -> None:
    """`label` narrows the records that are looked at. What cannot be read is noted in `secrets.unread`."""
    jobs = [completed(client, job) for job in list_jobs(client, label) if job.status.get("rayClusterName") == cluster]
    services = [one for one in list_records(client, ServiceRecord, label=label) if cluster in one.state.names]
    records: list[Record] = [*jobs, *services]
    for record in records:
        secrets.add(credentials_in(record))
        if placeholders_in(record):
            secrets.unread.append(f"the credentials of {record.KIND} {record.name}")
    for job in jobs:
        _add_those_in_its_code(secrets, client, job)


def _add_those_in_its_code(secrets: PodSecrets, client: Client, job: JobRecord) -> None:
    try:
        code = stored_code(client, job) if job.state.stored_code else None
    except ApiError as error:
        if not error.is_permission:
            raise
        secrets.unread += [str(error)] if job.state.code_has_credentials else []
        return
    secrets.add(LocalCode.unpack(code).credentials() if code else ())
