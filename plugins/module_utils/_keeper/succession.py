"""How one keeper's Pod follows another: a working one goes only once its successor runs."""

from __future__ import annotations

from .._common.objects import Json
from .._engine.objects.fields import merge_patch
from .._kube.client import Client
from .._kube.errors import ApiError
from .._kube.resources import POD
from .._ray.pods import read_pod
from .._render.objects.keeper_rights import KEEPER
from .deployment import LABELS, strategy


def keeper_pods(client: Client) -> list[Json]:
    selector = ",".join(f"{key}={value}" for key, value in LABELS.items())
    found: list[Json] = client.list_all(POD, lambda raw: raw, labelSelector=selector)[0]
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def refusal_of(deployment: Json) -> str:
    """Why the API server does not take its Pod; empty if it does."""
    conditions = deployment.get("status", {}).get("conditions", ())
    return str(next((item["message"] for item in conditions if item["type"] == "ReplicaFailure"), ""))


def with_strategy(client: Client, desired: Json, live: Json) -> Json:
    """The old Pod goes first if it does not work, or if a quota has room for only one and nothing is put at risk."""
    if "template" in merge_patch(desired, live).get("spec", {}) or refusal_of(live):
        template, pods = desired["spec"]["template"], keeper_pods(client)
        working = [pod for pod in pods if read_pod(pod).is_ready]
        is_proven = any(_starts_alike(template["spec"], pod["spec"]) for pod in working)
        makes_way = bool(pods) and (not working or (is_proven and _exceeds_quota(client, template)))
    else:
        makes_way = live["spec"]["strategy"] == strategy(makes_way=True)
    return {**desired, "spec": {**desired["spec"], "strategy": strategy(makes_way=makes_way)}}


def _starts_alike(wanted: Json, running: Json) -> bool:
    """The program does not count: both Pods mount the same one. Admission may have added to a Pod's placement."""
    ours, theirs = wanted["containers"][0], running["containers"][0]
    return (
        all(ours[key] == theirs.get(key) for key in ("image", "command"))
        and wanted["serviceAccountName"] == running.get("serviceAccountName")
        and wanted.get("nodeSelector", {}).items() <= running.get("nodeSelector", {}).items()
        and all(secret in running.get("imagePullSecrets", ()) for secret in wanted.get("imagePullSecrets", ()))
    )


def _exceeds_quota(client: Client, template: Json) -> bool:
    metadata = {**template["metadata"], "name": f"{KEEPER}-successor"}
    try:
        client.dry_run().create(POD, {"apiVersion": "v1", "kind": "Pod", **template, "metadata": metadata})
    except ApiError as error:
        return "exceeded quota" in error.message
    return False
