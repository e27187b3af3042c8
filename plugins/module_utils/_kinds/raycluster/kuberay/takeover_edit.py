"""The edit that begins a takeover: what is learnt from KubeRay's cluster, and what stands in the way."""

from __future__ import annotations

import copy

from ...._common.errors import RayOpsError
from ...._common.objects import MANAGED_BY, Json, owner_uid
from ...._common.words import listed
from ...._engine.actions import ActionLog
from ...._engine.changes import changes
from ...._kube.client import Client
from ...._kube.resources import POD, SECRET, SERVICE
from ...._manifest.raycluster.auth import auth_mode, own_token
from ...._manifest.raycluster.fault_tolerance import NAMESPACE_ANNOTATION, uses_redis
from ...._manifest.raycluster.kueue import QUEUE
from ...._manifest.raycluster.model import HOLDS_TOKEN, ClusterSpec, GroupSpec, cluster_spec
from ...._manifest.raycluster.normalise import normalise_cluster
from ...._ray.pod_cache import RAY_NODES
from ...._ray.pods import Pod, PodIndex, ray_container, read_pod
from ...._render.auth import containers_with_ray, token_variable
from ...._render.labels import CLUSTER
from ...._render.names import head_service_name
from ...._render.objects.head_service import render_head_service
from ...._render.pod.redis import storage_namespace, written_namespace
from ...._render.revision import revision, revision_inputs
from ...._store.kuberay import KubeRayCluster, operator_takes
from ...._store.raycluster import ClusterRecord
from ..edit.changes import ClusterChange, Edit
from ..kueue.entry import has_kueue
from .takeover import MADE_BY_KUBERAY, Takeover, is_edited_since, refuse_other_finalizers

_SCHEDULERS = ("volcano", "yunikorn", "kai-scheduler")
#: A label or an annotation by which a tool marks what it has applied.
_MARKS = {
    "meta.helm.sh/release-name": "Helm",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
}


class Adoption:
    def __init__(self, client: Client, theirs: KubeRayCluster, change: ClusterChange, *, may_restart: bool) -> None:
        self._client = client
        self._theirs = theirs
        self._change = change
        self._may_restart = may_restart

    def apply(self, live: ClusterRecord | None, pods: PodIndex) -> Edit:
        theirs = self._theirs
        is_edited = live and live.kuberay_uid == theirs.uid and is_edited_since(live, theirs.metadata)
        if live and (live.state.takeover or live.state.handback) and not is_edited:
            return self._change.apply(live, pods)
        _refuse_an_owner(theirs)
        refuse_other_finalizers(theirs.metadata)
        if live and not is_edited:
            return self._again(live, pods)
        document, warnings = normalise_cluster(theirs.document)
        found = self._client.list_all(POD, read_pod, labelSelector=f"{CLUSTER}={theirs.name},{RAY_NODES}")[0]
        taken = pods.by_uid
        found = [pod for pod in found if operator_takes(pod.owner_uid, theirs.uid) or pod.uid in taken]
        pods = PodIndex.of(pod for pod in found if not pod.terminating)
        if pods and theirs.spec.labels.get(QUEUE) and has_kueue(self._client):
            raise RayOpsError(
                f"RayCluster {theirs.name} runs in Kueue's queue, and its Workload would go with it, so its Pods would "
                "run outside any quota. When its work has ended, delete it and deploy its manifest."
            )
        running = (
            ClusterChange(document, self._learnt_settings(pods), replicas_from="manifest").apply(live, pods).record
        )
        edit = self._change.apply(running, pods)
        before = _as_it_runs(running.document, edit.record.spec)
        revisions = self._revisions(before, edit.record.spec, pods)
        record = edit.record.with_state(takeover=self._note(before.ray_version, revisions))
        self._refuse_a_new_address(record.spec)
        Takeover(self._client, record).preview(ActionLog())
        cautions = [*(() if self._change.document else warnings), *_tools(theirs), *_older_pods(before, pods)]
        return edit._replace(record=record, warnings=(*edit.warnings, *cautions))

    def _again(self, live: ClusterRecord, pods: PodIndex) -> Edit:
        """Something has created the RayCluster anew. Pods that its operator has added count as outdated."""
        edit, theirs = self._change.apply(live, pods), self._theirs
        record = edit.record.with_state(takeover=self._note("", {}))
        Takeover(self._client, record).preview(ActionLog())
        return edit._replace(record=record, warnings=(*edit.warnings, *_tools(theirs)))

    def _note(self, ray_version: str | None, revisions: dict[str, str]) -> Json:
        theirs = self._theirs
        return {"uid": theirs.uid, "generation": theirs.generation, "ray_version": ray_version, "revisions": revisions}

    def _learnt_settings(self, pods: PodIndex) -> Json:
        """The operator's switches, as far as its results show them. The task's options still win."""
        client, spec = self._client, self._theirs.spec
        settings: Json = {"storage_namespace": storage_namespace(spec) if uses_redis(spec) else None}
        address = self._address(spec)
        if address and address != "None" and render_head_service(spec)["spec"].get("clusterIP") == "None":
            settings["head_cluster_ip"] = True
        secret = client.get(SECRET, spec.name) if auth_mode(spec) == "token" else None
        if secret and not owner_uid(secret) and not self._theirs.owns(secret["metadata"]):
            settings["namesake_secret"] = HOLDS_TOKEN
        sample = next((pod for pod in pods if not pod.is_head), pods.head)
        raw = client.get(POD, sample.name) if sample else None
        if raw:
            told = next(
                (it.get("value", "") for it in ray_container(raw).get("env", ()) if it["name"] == "FQ_RAY_IP"), ""
            )
            settings["cluster_domain"] = told.partition(f".{spec.namespace}.svc.")[2] or None
            is_written = any(group.pod_spec.get("schedulerName") for group in (spec.head, *spec.groups))
            if not is_written and raw["spec"].get("schedulerName") in _SCHEDULERS:
                settings["batch_scheduler"] = raw["spec"]["schedulerName"]
        return settings

    def _address(self, spec: ClusterSpec) -> str:
        service = self._client.get(SERVICE, head_service_name(spec))
        return str(service["spec"].get("clusterIP", "")) if service else ""

    def _refuse_a_new_address(self, spec: ClusterSpec) -> None:
        now, wanted = self._address(self._theirs.spec), render_head_service(spec)["spec"].get("clusterIP")
        if now and now != wanted and (wanted or now == "None"):
            raise RayOpsError(
                f"The takeover would replace Service {head_service_name(spec)}, and so change its address. Leave "
                "head_cluster_ip, serviceType and headService as they are, and change them in a later deploy."
            )

    def _revisions(self, before: ClusterSpec, after: ClusterSpec, pods: PodIndex) -> dict[str, str]:
        revisions, obstacles = {}, []
        wanted = {group.name: group for group in (after.head, *after.groups)}
        for group in (before.head, *before.groups):
            members = pods.heads if group.is_head else pods.workers_by_group.get(group.name, [])
            flaw = _flaw(before, group, members)
            revisions[group.name] = MADE_BY_KUBERAY if flaw else revision(before, group)
            if members and group.name in wanted and not after.suspended:
                edited = changes(revision_inputs(before, group), revision_inputs(after, wanted[group.name]))
                fields = listed([change.path for change in edited])
                why = flaw or (fields and f"the manifest differs from the RayCluster in {fields}")
                obstacles += [f"{'the head' if group.is_head else f'group {group.name}'}, since {why}"] if why else []
        if obstacles and not self._may_restart:
            raise RayOpsError(
                f"Taking RayCluster {after.name} over would restart {'; and '.join(obstacles)}. Nothing was changed. "
                "To go ahead, set allow_head_restart. With a name and no manifest, the RayCluster's own spec is taken."
            )
        if after.upgrade_strategy == "None" and MADE_BY_KUBERAY in revisions.values():
            raise RayOpsError(
                f"spec.upgradeStrategy.type: None forbids the restart of {'; and '.join(obstacles)}. Remove that field."
            )
        return revisions


def _as_it_runs(document: Json, after: ClusterSpec) -> ClusterSpec:
    """A handback writes out the Redis namespace and the token. A manifest that lacks them asks for no others."""
    document = copy.deepcopy(document)
    fields = document["spec"]
    if uses_redis(after) and not written_namespace(after):
        fields.get("gcsFaultToleranceOptions", {}).pop("externalStorageNamespace", None)
        document["metadata"].get("annotations", {}).pop(NAMESPACE_ANNOTATION, None)
    if not auth_mode(after) and not own_token(after.head.ray_container):
        for group in (fields["headGroupSpec"], *fields.get("workerGroupSpecs", ())):
            for container in containers_with_ray(group["template"]["spec"]):
                container["env"] = [entry for entry in container.get("env", ()) if entry != token_variable(after)]
    return cluster_spec(document, after.settings)


def _flaw(spec: ClusterSpec, group: GroupSpec, members: list[Pod]) -> str:
    if members and group.is_head and spec.autoscaling:
        return "its autoscaler reads the RayCluster object, which goes"
    if group.hosts > 1 and not all(pod.replica_name for pod in members):
        return "its Pods do not say which multi-host replica they belong to"
    return ""


def _refuse_an_owner(theirs: KubeRayCluster) -> None:
    for owner in theirs.metadata.get("ownerReferences", ()):
        raise RayOpsError(
            f"RayCluster {theirs.name} belongs to {owner['kind']} {owner['name']}, which would make it again. Only a "
            f"cluster of its own can be taken over: deploy that {owner['kind']} under another name, and move the work."
        )


def _tools(theirs: KubeRayCluster) -> list[str]:
    marks = {**theirs.spec.labels, **theirs.spec.annotations}
    tools = {tool for mark, tool in _MARKS.items() if mark in marks} | ({marks.get(MANAGED_BY)} & {"Helm"})
    if not tools and "app.kubernetes.io/instance" in theirs.spec.labels:
        # Before version 3, that label is all that Argo CD sets.
        tools = {"Argo CD, or a tool like it,"}
    return [
        f"{tool} has applied RayCluster {theirs.name}, and would create it again, whereupon two managers act on the "
        "same Pods. Stop it from applying that object, without letting it delete it, before you take the cluster over."
        for tool in sorted(map(str, tools))
    ]


def _older_pods(spec: ClusterSpec, pods: PodIndex) -> list[str]:
    images = {group.name: group.ray_container.get("image") for group in (spec.head, *spec.groups)}
    older = sorted(pod.name for pod in pods if pod.image != images.get(pod.group, pod.image))
    advice = "KubeRay does not roll edits out, and the Pods count as up to date. To replace them, use state: restarted."
    return [f"Pod {listed(older)} runs another image than the RayCluster names. {advice}"] if older else []
