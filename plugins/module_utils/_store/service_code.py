"""A RayService's code: each uploaded working_dir in Secrets, and the earlier contents of its ConfigMaps."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterable

from .._common.errors import RayOpsError
from .._common.objects import Json, Ref
from .._kube.client import Client
from .._kube.resources import CONFIG_MAP, SECRET
from .code import MOST_CODE_BYTES
from .encoding import compact
from .rayservice import ServiceRecord

#: Each revision that is kept may have this much in etcd.
MOST_PACKAGE_BYTES = 10 * MOST_CODE_BYTES
_PACKAGE = re.compile(r"gcs://_ray_pkg_rayops_([0-9a-f]{16})\.zip")
_COPY_OF, _ORIGINAL, _UNTIL = "rayops.k8s/copy-of", "rayops.k8s/original", "rayops.k8s/until-revision"


class CodeMissing(RayOpsError):
    #: The task that has stored the record may be about to store it.
    patience = 10.0


def package_file(package: str) -> str:
    return f"_ray_pkg_rayops_{package}.zip"


def packages_in(*configs: Json) -> list[str]:
    return sorted(set(_PACKAGE.findall(compact({"configs": configs}))))


def count_parts(content: bytes) -> int:
    return len(range(0, len(content), MOST_CODE_BYTES))


def package_refs(service: ServiceRecord, package: str, parts: int) -> list[Ref]:
    return [Ref("v1", "Secret", f"{service.ref.name}-code-{package}-{part}") for part in range(parts)]


def render_package(service: ServiceRecord, package: str, digest: str, content: bytes) -> list[Json]:
    return [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": ref.name, "labels": service.labels()},
            "data": {
                "digest": _encoded(digest.encode()),
                "code": _encoded(content[part * MOST_CODE_BYTES : (part + 1) * MOST_CODE_BYTES]),
            },
        }
        for part, ref in enumerate(package_refs(service, package, count_parts(content)))
    ]


def find_package(client: Client, service: ServiceRecord, digest: str) -> str:
    """The name under which that code is stored whole; empty if it is not."""
    for package, (parts, _) in sorted(service.state.packages.items(), key=lambda item: -item[1][1]):
        last = client.get(SECRET, package_refs(service, package, parts)[-1].name) or {}
        if last.get("data", {}).get("digest") == _encoded(digest.encode()):
            return package
    return ""


def read_package(client: Client, service: ServiceRecord, package: str) -> bytes:
    parts = []
    for ref in package_refs(service, package, service.state.packages.get(package, [1])[0]):
        live = client.get(SECRET, ref.name)
        if not live:
            raise CodeMissing(
                f"Secret {ref.name}, with the code of RayService {service.name}, is missing. Deploy its manifest "
                "again, with working_dir."
            )
        parts.append(base64.b64decode(live["data"]["code"]))
    return b"".join(parts)


def render_copy(service: ServiceRecord, config_map: Json, revision: int) -> Json:
    """Of a ConfigMap as it has been up to that revision."""
    original = config_map["metadata"]["name"]
    metadata = {
        "name": f"{service.ref.name}-{revision}-{hashlib.sha256(original.encode()).hexdigest()[:8]}",
        "labels": {**service.labels(), _COPY_OF: service.name},
        "annotations": {_ORIGINAL: original, _UNTIL: str(revision)},
        "ownerReferences": service.owner_references(),
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **contents_of(config_map)}


def list_copies(client: Client, service: ServiceRecord) -> list[Json]:
    """Oldest first."""
    found = client.list_all(CONFIG_MAP, lambda copy: copy, labelSelector=f"{_COPY_OF}={service.name}")[0]
    return sorted((copy for copy in found if service.owns(copy["metadata"])), key=last_revision_of)


def last_revision_of(copy: Json) -> int:
    return int(copy["metadata"]["annotations"][_UNTIL])


def as_of(copies: Iterable[Json], revision: int) -> dict[str, Json]:
    """By name, what the ConfigMaps that have changed since held under that revision."""
    later = [copy for copy in copies if last_revision_of(copy) >= revision]
    return {copy["metadata"]["annotations"][_ORIGINAL]: contents_of(copy) for copy in reversed(later)}


def contents_of(config_map: Json) -> Json:
    return {key: config_map.get(key) or {} for key in ("data", "binaryData")}


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
