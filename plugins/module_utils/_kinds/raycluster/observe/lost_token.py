"""A generated token's Secret that has been deleted. With a new token, no new worker could join the running head."""

from __future__ import annotations

from ...._common.errors import RayOpsError
from ...._common.objects import Ref
from ...._kube.client import Client
from ...._kube.exec import ExecFailed, run_python
from ...._render.auth import render_token_secret
from ...._render.pod.python import find_python
from .snapshot import Snapshot

_SCRIPT = "import os; print(os.environ.get('RAY_AUTH_TOKEN', ''))"


class TokenLost(RayOpsError):
    """Only a restart of the head makes a new token work."""


def lost_secret(snapshot: Snapshot) -> Ref | None:
    """The token's Secret, if it is gone while a head runs with it."""
    record, head = snapshot.record, snapshot.pods.head
    secret = render_token_secret(record.spec)
    ref = secret and Ref.of(secret)
    was_made = ref in record.state.objects or bool(head and head.is_orphan)
    return ref if ref and was_made and ref not in snapshot.objects and head and head.ray_running else None


def running_token(client: Client, snapshot: Snapshot) -> bytes:
    """Empty if the head has none."""
    head, secret = snapshot.pods.head, lost_secret(snapshot)
    if not head or not secret:
        return b""
    try:
        result = run_python(client, head.name, head.ray_container, find_python("os"), _SCRIPT, {}, 30)
        if not result.succeeded:
            raise ExecFailed(result.stderr)
    except ExecFailed as error:
        raise TokenLost(
            f"Secret {secret.name} with the token of RayCluster {snapshot.record.name} is gone, and the token cannot "
            f"be read from the head: {error}. Restore the Secret, or deploy with allow_head_restart, which makes a "
            "new token and ends the running work."
        ) from error
    return result.stdout.strip()
