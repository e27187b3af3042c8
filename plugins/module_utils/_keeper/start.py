"""Whether the keeper starts, and if not, why."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .._diagnose.diagnoser import Diagnoser, Stuck
from .._engine.context import Context, Wait
from .._kube.resources import DEPLOYMENT
from .._ray.pods import Pod, PodIndex, read_pod
from .._render.objects.keeper_rights import KEEPER
from .succession import keeper_pods, refusal_of

#: A Deployment that no controller has noticed by then never will be.
_NOTICED_WITHIN = 3.0
#: Ample for a Pod whose image a head has pulled.
_USUAL_START_SECONDS = 120


class KeeperStart:
    """Passes that end once the keeper is Ready, or say why it is not."""

    def __init__(self, context: Context, timeout: float, *, is_asked_for: bool = False) -> None:
        """Unless the task `is_asked_for` this very keeper, an earlier one that works is enough, with a warning."""
        self._is_asked_for = is_asked_for
        self._context = context
        self._timeout = timeout
        self._since = time.monotonic()
        self._diagnoser = Diagnoser(context.client, f"The keeper of namespace {context.client.namespace}", role="Pod")

    def run_pass(self) -> Wait | None:
        client, waited = self._context.client, time.monotonic() - self._since
        live = client.get(DEPLOYMENT, KEEPER)
        status = live.get("status", {}) if live else {}
        current = live and status.get("observedGeneration") == live["metadata"]["generation"]
        if current and status.get("replicas") == status.get("updatedReplicas") == status.get("readyReplicas") == 1:
            return None
        if not status and waited > _NOTICED_WITHIN:
            warning = f"No controller has started Deployment {KEEPER}, so nothing heals between runs yet."
            self._context.warnings.append(warning)
            return None
        pods = list(map(read_pod, keeper_pods(client)))
        unready, refusal = [pod for pod in pods if not pod.is_ready], refusal_of(live or {})
        try:
            # The Pod of an earlier, wrong image may be there until the controller has caught up.
            is_newest = current and status.get("updatedReplicas") and len(unready) == 1
            self._diagnoser.fail_if_hopeless(PodIndex({}), unready if is_newest else [])
            if waited > self._timeout or (refusal and waited > 10):
                raise self._why_not(unready, refusal)
        except Stuck as error:
            if len(unready) == len(pods):
                raise
            self._go_on_with_the_earlier(error)
            return None
        return Wait(0.5, f"{KEEPER}: waiting for the keeper to start" if waited > 1 else "")

    def look_once(self) -> None:
        """For a task that does not need the keeper, and so only warns."""
        client = self._context.client
        live = client.get(DEPLOYMENT, KEEPER)
        if not live or live.get("status", {}).get("readyReplicas"):
            return
        pods, refusal = list(map(read_pod, keeper_pods(client))), refusal_of(live)
        try:
            self._diagnoser.fail_if_hopeless(PodIndex({}), pods)
            if late := [pod for pod in pods if client.now() - pod.created > _USUAL_START_SECONDS]:
                raise self._diagnoser.explain(late, "is not Ready")
            if refusal:
                raise self._why_not((), refusal)
        except Stuck as error:
            self._context.warnings.append(f"Nothing heals between runs. {error}")

    def _why_not(self, unready: Sequence[Pod], refusal: str) -> Stuck:
        if unready:
            return self._diagnoser.explain(unready, f"is not Ready after {self._timeout:.0f} s")
        return Stuck(
            f"Deployment {KEEPER} gets no new Pod: {refusal or 'no reason given'}. Correct that, or set keeper: false."
        )

    def _go_on_with_the_earlier(self, error: Stuck) -> None:
        message = (
            f"{error}\nThe earlier keeper goes on until a successor is Ready. Set keeper_image to an image that works "
            f"or, if there is no room for both, delete that Deployment, {KEEPER}, and run again."
        )
        if self._is_asked_for:
            raise Stuck(message) from error
        self._context.warnings.append(message)
