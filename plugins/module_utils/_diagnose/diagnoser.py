"""Ends a wait with one short message that names the Pod, the cause and the next step."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.terminal import without_colours
from .._common.words import plural, start_of
from .._kube.client import Client
from .._kube.resources import EVENT, POD
from .._ray.pods import Pod, PodIndex
from .container_log import last_lines, read_log_end
from .pod_secrets import PodSecrets
from .trouble import WAIT_FOR_GCS, Event, Trouble, refusal_to_join, trouble_of, warnings_of

_LOG_LINES = 12
#: Events and logs cost requests, so they are read for a few Pods, now and then.
_LOOK_CLOSER_EVERY = 4.0
_KINDS_LOOKED_AT = 4


class Stuck(RayOpsError):
    """Pods did not become Ready."""

    is_verdict = True


class Diagnoser:
    def __init__(self, client: Client, subject: str, role: str = "") -> None:
        """`role` names Pods that run no Ray."""
        self._client = client
        self._subject = subject
        self._role = role
        #: When each trouble was first seen.
        self._since: dict[str, float] = {}
        self._last_look = 0.0
        self._head_image = ""

    def fail_if_hopeless(self, pods: PodIndex, watched: Sequence[Pod]) -> None:
        now = time.time()
        self._head_image = pods.head.image if pods.head else ""
        if now - self._last_look < _LOOK_CLOSER_EVERY and not any(trouble_of(p).patience == 0 for p in watched):
            return
        self._last_look = now
        head_ready = bool(pods.head and pods.head.ray_ready)
        for like in _like_pods(watched)[:_KINDS_LOOKED_AT]:
            pod = like[0]
            trouble = trouble_of(pod)
            lasted = now - self._since.setdefault(f"{pod.uid} {trouble.summary} {head_ready}", now)
            if not (self._role or pod.is_head or head_ready) and trouble.summary in ("crashing", "waiting for GCS"):
                continue
            joining = head_ready and trouble.summary in ("waiting for GCS", "Ray not ready", "crashing")
            if (joining or trouble.summary in ("starting", "image pull failed")) and lasted > 3:
                trouble = self._closer(pod)[0]
            if trouble.patience is not None and lasted >= trouble.patience:
                raise self.explain(like, "cannot become Ready")

    def explain(self, watched: Sequence[Pod], outcome: str) -> Stuck:
        first, *rest = _like_pods(watched)
        pod = first[0]
        trouble, log = self._closer(pod)
        # Before anything is shortened: half a secret would not be recognised.
        told, log = self._without_secrets(pod, trouble.cause, log)
        role = self._role or ("Head Pod" if pod.is_head else "Worker Pod")
        more = f" and {len(first) - 1} more like it" if len(first) > 1 else ""
        cause = f": {start_of(told, 700).rstrip('.')}" if told else ""
        lines = [f"{self._subject} {outcome}. {role} {pod.name}{more}: {trouble.summary}{cause}."]
        if log and trouble.log_of:
            lines += [f"End of the log of {trouble.log_of}:", *(f"  {line}" for line in last_lines(log, _LOG_LINES))]
        if rest:
            others = [f"{plural(len(like), 'Pod')} of {like[0].group}: {trouble_of(like[0]).summary}" for like in rest]
            lines.append(f"Also not Ready: {'; '.join(others[:_KINDS_LOOKED_AT])}.")
        return Stuck("\n".join([*lines, trouble.next_step]))

    def _closer(self, pod: Pod) -> tuple[Trouble, str]:
        trouble = trouble_of(pod, self._events(pod))
        if not trouble.log_of:
            return trouble, ""
        text = self._log(pod, trouble)
        joins = not pod.is_head and trouble.log_of in (WAIT_FOR_GCS, pod.ray_container)
        return (refusal_to_join(text, pod.image, self._head_image) if joins else None) or trouble, text

    def _log(self, pod: Pod, trouble: Trouble) -> str:
        """Empty where there is none to be had: a missing log must not hide the failure that it would explain."""
        for previous in (trouble.previous_log, not trouble.previous_log):
            with contextlib.suppress(RayOpsError):
                log = read_log_end(self._client, pod.name, trouble.log_of, previous=previous, lines=60)
                if log:
                    return without_colours(log)
        return ""

    def _without_secrets(self, pod: Pod, cause: str, log: str) -> tuple[str, str]:
        live = None
        with contextlib.suppress(RayOpsError):
            live = self._client.get(POD, pod.name)
        secrets = PodSecrets(self._client, [live] if live else [])
        # Without the Pod, there is no telling which secrets its log may hold.
        return secrets.hide_in_text(cause), secrets.hide_in_text(log) if live else ""

    def _events(self, pod: Pod) -> list[Event]:
        try:
            selector = f"involvedObject.uid={pod.uid}"
            events: list[Json] = self._client.list_all(EVENT, lambda event: event, fieldSelector=selector)[0]
        except RayOpsError:
            return []
        return warnings_of(pod, events)


def _like_pods(pods: Sequence[Pod]) -> list[list[Pod]]:
    """The head first, since workers wait for it; then what is most plainly wrong."""
    kinds: dict[tuple[bool, bool, str, str], list[Pod]] = {}
    for pod in sorted(pods, key=lambda pod: (pod.created, pod.name)):
        trouble = trouble_of(pod)
        kinds.setdefault((not pod.is_head, trouble.patience is None, pod.group, trouble.summary), []).append(pod)
    return [kinds[key] for key in sorted(kinds)]
