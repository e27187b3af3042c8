"""Before a running head is deleted for a new image, shows that the image works. Nothing is stored until it has."""

from __future__ import annotations

import time

from ...._common.objects import Json
from ...._diagnose.diagnoser import Diagnoser, Stuck
from ...._engine.context import Context, Wait
from ...._engine.objects.live import write_objects
from ...._engine.proposal import Proposal
from ...._engine.step import Preview, Step
from ...._kube.errors import ApiError, Conflict
from ...._kube.resources import POD
from ...._ray.pods import Pod, PodIndex, read_pod
from ...._render.pod.image_trial import render_head_proof
from ...._render.revision import revision
from ...._store.raycluster import ClusterRecord
from ..plan import model
from ..plan.head import is_live
from .apply import owned
from .reconcile import Pass

#: A Pod that finds no room for this long says nothing about the image.
_ROOM_SECONDS = 30.0


def new_head_image(live: ClusterRecord | None, forecast: Pass) -> str:
    """Empty unless the plan replaces a live head with one of another image."""
    head, image = forecast.snapshot.pods.head, forecast.spec.head.ray_container["image"]
    goes = any(pod == head and reason in (model.OUTDATED, model.REQUEUED) for pod, reason in forecast.plan.delete)
    is_replaced = head and goes and is_live(head, forecast.snapshot.now)
    # A webhook may have rewritten the Pod's image, so the stored spec counts too.
    is_new = (
        head
        and live
        and image != head.image
        and (image != live.spec.head.ray_container["image"] or head.revision != revision(live.spec, live.spec.head))
    )
    return str(image) if is_replaced and is_new else ""


class ImageTrial(Step):
    def __init__(self, context: Context, edit: Proposal[ClusterRecord], timeout: float) -> None:
        record = edit.target
        #: The trial may need a new pull secret or ServiceAccount.
        self._needed = [change for change in edit.others if change.verb == "create"]
        self._context = context
        self._name = record.name
        self._timeout = timeout
        self._since = time.monotonic()
        self._body: Json = owned(render_head_proof(record.spec, int(timeout) + 60), record)
        self._diagnoser = Diagnoser(context.client, f"The new head of RayCluster {record.name}", role="Trial Pod")
        self.image = str(record.spec.head.ray_container["image"])
        self._uid = ""

    def describe(self, kind: object, preview: Preview) -> None:
        self._context.notes.append("A real run first tries the head's new image in a small Pod.")

    def apply(self, kind: object) -> Wait | None:
        client, name = self._context.client, self._body["metadata"]["name"]
        write_objects(client, self._needed, self._context.log)
        self._needed = []
        found = client.get(POD, name)
        if not found:
            return self._create()
        pod = read_pod(found)
        if pod.owner_uid != self._body["metadata"]["ownerReferences"][0]["uid"]:
            return self._skip(f"Pod {name} belongs to something else")
        if pod.uid != self._uid and pod.finished:
            # An interrupted run has left it.
            client.delete(POD, name, pod.uid)
            return Wait(0.5)
        self._uid = pod.uid
        try:
            wait = self._judge(pod)
        except Stuck as error:
            client.delete(POD, name, pod.uid)
            raise Stuck(f"{error}\nThe running head and the stored spec are left as they are.") from error
        if not wait:
            client.delete(POD, name, pod.uid)
        return wait

    def _create(self) -> Wait | None:
        try:
            self._uid = self._context.client.create(POD, self._body)["metadata"]["uid"]
        except ApiError as error:
            if isinstance(error, Conflict) or error.status not in (400, 403, 422):
                raise
            return self._skip(error.message)
        return Wait(0.2)

    def _judge(self, pod: Pod) -> Wait | None:
        waited = time.monotonic() - self._since
        if pod.ready:
            return None
        if (pod.unschedulable or pod.is_gated) and waited > min(_ROOM_SECONDS, self._timeout):
            return self._skip(pod.unschedulable or "Kueue has not admitted the trial Pod")
        self._diagnoser.fail_if_hopeless(PodIndex({}), [pod])
        if pod.finished or waited > self._timeout:
            raise self._diagnoser.explain(
                [pod], "cannot start" if pod.finished else f"is unproven after {self._timeout:.0f} s"
            )
        return Wait(0.5, f"{self._name}: trying the head's new image")

    def _skip(self, why: str) -> Wait | None:
        self._context.warnings.append(
            f"The head of RayCluster {self._name} was replaced without a trial of its new image: {why}"
        )
        return None
