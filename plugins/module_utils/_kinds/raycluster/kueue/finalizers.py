"""Takes Kueue's finalizer off Pods. Kueue does that only for a failed member that has been replaced."""

from __future__ import annotations

from collections.abc import Iterable

from ...._common.objects import Json
from ...._kube.client import Client
from ...._kube.errors import Conflict
from ...._kube.parallel import in_parallel
from ...._kube.resources import POD
from ...._ray.pod_cache import PodCache
from ...._ray.pods import Pod, read_pod
from ...._render.schedulers.kueue import MANAGED

_TRIES = 8


def release(client: Client, pods: Iterable[Pod], known: dict[str, Pod]) -> None:
    """`known` is kept in step."""

    def release_one(pod: Pod) -> None:
        live = _without_finalizer(client, pod)
        if live and not _is_gone(live["metadata"]):
            known[pod.uid] = read_pod(live)
        else:
            known.pop(pod.uid, None)

    in_parallel(release_one, [pod for pod in pods if pod.uid in known])


def release_leftovers(client: Client, cache: PodCache) -> list[Pod]:
    """For a record that somebody has deleted by hand. Returns the Pods that were held."""
    held = [pod for pod in cache.pods.values() if pod.awaits_release and pod.terminating]
    release(client, held, cache.pods)
    return held


def _without_finalizer(client: Client, pod: Pod) -> Json | None:
    tries = 0
    while True:
        live = client.get(POD, pod.name)
        if not live or live["metadata"]["uid"] != pod.uid:
            return None
        finalizers = live["metadata"].get("finalizers", ())
        if MANAGED not in finalizers:
            return live
        # A merge patch replaces the whole list, so it holds only for the version that was read.
        rest = [name for name in finalizers if name != MANAGED]
        patch = {"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "finalizers": rest}}
        try:
            patched = client.patch(POD, pod.name, patch)
        except Conflict:
            tries += 1
            if tries == _TRIES:
                raise
            continue
        # Where the patch ends the Pod, the answer may show it as it was before.
        return patched and {**patched, "metadata": {**patched["metadata"], "finalizers": rest}}


def _is_gone(metadata: Json) -> bool:
    return "deletionTimestamp" in metadata and not (
        metadata.get("deletionGracePeriodSeconds") or metadata.get("finalizers")
    )
