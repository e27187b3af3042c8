"""An administrator's view of one namespace, in raw JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from tests.sandbox.api import ApiError, Object
from tests.sandbox.server import Server

# Searched in order, so that `events` are the core group's.
API_VERSIONS = [
    "v1",
    "apps/v1",
    "batch/v1",
    "coordination.k8s.io/v1",
    "networking.k8s.io/v1",
    "policy/v1",
    "rbac.authorization.k8s.io/v1",
    "ray.io/v1",
]


class Kube:
    """`resource` is a plural such as "pods". A refused request raises ApiError, which has `.status` and `.body`."""

    def __init__(self, server: Server, namespace: str) -> None:
        self.namespace = namespace
        self._server = server
        self._resources_by_version: dict[str, list[Object]] = {}

    def request(self, method: str, path: str, body: Any = None) -> Any:
        return self._server.api.request(method, path, body)

    def get(self, resource: str, name: str) -> Any:
        """The object, or None if there is none."""
        return self._server.api.find(f"{self.path(resource)}/{name}")

    def list(self, resource: str, selector: str | None = None) -> list[Object]:
        return self.request("GET", f"{self.path(resource)}?{urlencode({'labelSelector': selector or ''})}")["items"]

    def list_metadata(self, resource: str) -> list[Object]:
        accept = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
        return self._server.api.request("GET", self.path(resource), headers=accept)["items"] or []

    def watch(self, resource: str, seconds: int) -> Iterator[bytes]:
        return self._server.api.watch(self.path(resource), seconds)

    def create(self, obj: Object) -> Object:
        for resource in self._resources(obj["apiVersion"]):
            if resource["kind"] == obj["kind"]:
                return self.request("POST", self._collection(obj["apiVersion"], resource), obj)
        raise LookupError(f"The server has no kind {obj['kind']} in {obj['apiVersion']}")

    def patch(self, resource: str, name: str, merge_patch: Any, subresource: str | None = None) -> Object:
        suffix = f"/{subresource}" if subresource else ""
        return self.request("PATCH", f"{self.path(resource)}/{name}{suffix}", merge_patch)

    def delete(self, resource: str, name: str, grace: int | None = None) -> None:
        """Ask for the object's deletion. That it is gone already is no error."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": grace}
        try:
            self.request("DELETE", f"{self.path(resource)}/{name}", options)
        except ApiError as error:
            if error.status != 404:
                raise

    def logs(self, pod: str, container: str | None = None) -> str:
        return self.request("GET", f"{self.path('pods')}/{pod}/log?{urlencode({'container': container or ''})}")

    def exec(self, pod: str, *argv: str, container: str | None = None, timeout: float = 120) -> str:
        """The command's standard output. Raises SandboxError if it fails."""
        choice = [f"--container={container}"] if container else []
        return self.kubectl("exec", pod, *choice, "--", *argv, timeout=timeout)

    def kubectl(self, *args: str, timeout: float = 120) -> str:
        return self._server.kubectl(f"--namespace={self.namespace}", *args, timeout=timeout)

    def path(self, resource: str) -> str:
        for version in self._api_versions():
            for candidate in self._resources(version):
                if candidate["name"] == resource:
                    return self._collection(version, candidate)
        raise LookupError(f"The server has no resource {resource}")

    def _api_versions(self) -> Iterator[str]:
        yield from API_VERSIONS
        yield from (group["preferredVersion"]["groupVersion"] for group in self.request("GET", "/apis")["groups"])

    def _resources(self, version: str) -> list[Object]:
        # An empty answer is asked for again: a test may have installed a CRD since.
        if not self._resources_by_version.get(version):
            listed = (self._server.api.find(_root(version)) or {}).get("resources", [])
            self._resources_by_version[version] = [resource for resource in listed if "/" not in resource["name"]]
        return self._resources_by_version[version]

    def _collection(self, version: str, resource: Object) -> str:
        scope = f"/namespaces/{self.namespace}" if resource["namespaced"] else ""
        return f"{_root(version)}{scope}/{resource['name']}"


def _root(version: str) -> str:
    return "/api/v1" if version == "v1" else f"/apis/{version}"
