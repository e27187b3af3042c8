"""Failures of requests to the API server, worded for the person who ran the playbook."""

from __future__ import annotations

import hashlib
import re
import shlex

from .._common.errors import Interrupted, RayOpsError

_LACKED = re.compile(r'" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"')
_GROUPS_OF_EDIT = ("", "apps", "autoscaling", "batch", "coordination.k8s.io", "networking.k8s.io", "policy")
_ONLY_READ_BY_EDIT = ("limitranges", "namespaces", "resourcequotas", "endpoints")

#: A new namespace gets its default ServiceAccount, and a new quota its status, a moment after it is made.
_EARLY_SECONDS = 10.0
_NO_LEASES = re.compile(r'User "([^"]+)" cannot \w+ resource "leases" .* in the namespace "([^"]+)"')


class ConnectionFailed(Interrupted):
    """The API server gave no answer."""


class ApiError(RayOpsError):
    """The API server answered with an error."""

    def __init__(self, attempt: str, status: int, reason: str, message: str, *, repeated: bool = False) -> None:
        self.status = status
        self.reason = reason
        self.message = message
        #: An earlier try of this request got no clear answer, so it may have gone through.
        self.repeated = repeated
        self.is_interruption = status in (401, 409, 429) or (status >= 500 and "denied the request" not in message)
        if self.is_early:
            self.patience = _EARLY_SECONDS
        super().__init__(f"Cannot {attempt}: {message.rstrip('.')}. {self._next_step()}")

    @property
    def is_quota(self) -> bool:
        return self.status == 403 and "exceeded quota" in self.message

    @property
    def is_other_object(self) -> bool:
        """The name now belongs to an object with another UID."""
        return self.status in (409, 422) and any(words in self.message for words in ("UID in", "metadata.uid"))

    @property
    def is_early(self) -> bool:
        """Refused only because a controller has not caught up with a new namespace or quota."""
        return self.status == 403 and any(
            words in self.message for words in ('serviceaccount "default" not found', "status unknown for quota")
        )

    @property
    def is_permission(self) -> bool:
        return self.status == 403 and ('" cannot ' in self.message or "attempting to grant" in self.message)

    def _next_step(self) -> str:
        if self.status == 401:
            return "The API server does not accept these credentials: log in again, or check the kubeconfig or api_key."
        if self.is_permission and (refused := _NO_LEASES.search(self.message)):
            return _grant_leases(*refused.groups())
        if self.is_permission:
            return f"A permission is missing: {_right_to_ask_for(self.message)}."
        if "because it is being terminated" in self.message:
            return "The namespace is being deleted: wait until it has gone and create it again, or use another."
        if self.status == 422 and "immutable" in self.message:
            return "That field cannot change: give the object a new name, or delete it first."
        if self.is_quota:
            return "Ask for a larger ResourceQuota, or lower the replicas or their resources."
        if self.status == 404 and self.message.startswith("namespaces "):
            return "Create the namespace first."
        if self.status == 403 or "denied" in self.message:
            return "Admission control refused it: change the manifest to meet that rule, or ask its owner."
        if self.status in (400, 413, 422):
            return "Correct that in the manifest."
        return "Run again; if it stays, check the API server's health."


def _right_to_ask_for(message: str) -> str:
    lacked = _LACKED.search(message)
    if not lacked:
        return "a Role can be granted only by an account that holds all of its rights, such as the namespace's admin"
    verb, resource, group = lacked.groups()
    right = f"ask for the right to {verb} {resource}{f' in the API group {group}' if group else ''}"
    if "at the cluster scope" in message:
        return f"{right}, which takes a ClusterRole"
    is_in_edit = group in _GROUPS_OF_EDIT and not resource.startswith(_ONLY_READ_BY_EDIT)
    return f"{right}, which the built-in edit role {'normally gives' if is_in_edit else 'does not give'}"


class Conflict(ApiError):
    """The object changed, or appeared, since it was read: observe again."""

    patience = 120.0


def _grant_leases(user: str, namespace: str) -> str:
    """Not "ask for edit": the access policy of that name on EKS lacks Leases."""
    # A Role for each user, so that the command also works for the second of them.
    name = f"rayops-leases-{hashlib.sha256(user.encode()).hexdigest()[:6]}"
    create = f"kubectl -n {shlex.quote(namespace)} create"
    return (
        "A Lease keeps two runs from changing a cluster at once. An administrator has to run, once: "
        f"{create} role {name} --resource=leases.coordination.k8s.io --verb=get,create,update,delete && "
        f"{create} rolebinding {name} --role={name} --user={shlex.quote(user)}"
    )
