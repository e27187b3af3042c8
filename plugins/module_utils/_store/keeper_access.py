"""Whether a record's credentials can go into a Secret without the keeper losing the record.

A run with `edit` cannot add that Secret to a Role that an earlier release wrote, and no run can add it to the rights
of an account that was made beforehand.
"""

from __future__ import annotations

import re

from .._common.errors import RayOpsError
from .._common.redact import secrets_in
from .._kube.access import account_may
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import CONFIG_MAP, DEPLOYMENT, RAY_CLUSTER, ROLE, SECRET
from .._render.objects.keeper_rights import KEEPER, VERSION_KEY
from .placeholders import credentials_in
from .record import IN_RAYCLUSTER, Record, withheld_name

_FIRST_RELEASE_THAT_WITHHOLDS = [0, 3]
#: The keeper notes which config it has sent to a service, and stores a cron job's jobs.
_VERBS = {"RayService": ("get", "patch"), "RayCronJob": ("get", "patch", "create")}


def obstacle_to_withholding(client: Client, record: Record, *, renews_keeper: bool = True) -> str:
    """What has to be done first; empty if nothing. `renews_keeper` if the run updates the keeper and its Role."""
    secret = withheld_name(record.KIND, record.name)
    if client.is_keeper:
        return "" if client.may("create", SECRET) and client.may("patch", SECRET) else "Run its task again."
    if not record.has_keeper:
        return _earlier_keeper(client, record) if record.KIND == "RayCluster" and not _is_owned(record) else ""
    if not renews_keeper and (obstacle := _earlier_keeper(client, record)):
        return obstacle
    named, verbs = record.state.keeper.get("service_account"), _VERBS.get(record.KIND, ("get",))
    # Then this release writes the Role.
    if renews_keeper and not named and (not record.uid or client.may("update", ROLE)):
        return ""
    account = named or KEEPER
    if not _reads(client, account, record) or all(account_may(client, account, verb, SECRET, secret) for verb in verbs):
        return ""
    if named:
        return f"Give ServiceAccount {named} the rights {', '.join(verbs)} on Secret {secret}, and run again."
    task = "this task" if renews_keeper else "its deploy"
    return f"Run {task} once with the namespace's admin role, which gives the keeper that right."


def report_exposure(client: Client, live: Record | None, target: Record, obstacle: str) -> None:
    """What is in the record stays there, so that the keeper goes on. Nothing that no Pod shows is added to it."""
    fields, is_running = target.cluster_fields(), not target.document["spec"].get("suspend")
    groups = [group for group in fields.get("workerGroupSpecs", ()) if group.get("replicas") != 0]
    shown = secrets_in({**fields, "workerGroupSpecs": groups}) if is_running and target.KIND != "RayCronJob" else set()
    exposed, title = credentials_in(target) - shown, f"{target.KIND} {target.name}"
    if not exposed or client.is_keeper:
        return
    why = f"since the keeper could not read it from Secret {withheld_name(target.KIND, target.name)}"
    if exposed - (credentials_in(live) if live else set()):
        raise RayOpsError(
            f"{title} has a new credential that anyone with the view role could read in its record, {why}. Nothing "
            f"was changed. {obstacle}"
        )
    client.warnings[f"Anyone with the view role can still read a credential of {title}, {why}. {obstacle}"] = None


def _is_owned(record: Record) -> bool:
    return bool(record.metadata.get("ownerReferences"))


def _earlier_keeper(client: Client, cluster: Record) -> str:
    """It refuses a record with placeholders, and it may be keeping this cluster or running jobs on it."""
    try:
        deployment = client.get(DEPLOYMENT, KEEPER)
    except ApiError as error:
        if not error.is_permission:
            raise
        return ""
    version = deployment["metadata"].get("annotations", {}).get(VERSION_KEY) if deployment else None
    if not deployment or not version or list(map(int, re.findall(r"\d+", version))) >= _FIRST_RELEASE_THAT_WITHHOLDS:
        return ""
    if not _reads(client, deployment["spec"]["template"]["spec"].get("serviceAccountName", KEEPER), cluster):
        return ""
    return "The keeper is of an earlier release: deploy a cluster, job or service that it keeps, and run this again."


def _reads(client: Client, account: str, record: Record) -> bool:
    """Also where the API server will not say."""
    resource = RAY_CLUSTER if record.holder == IN_RAYCLUSTER else CONFIG_MAP
    return account_may(client, account, "get", resource, record.ref.name) is not False
