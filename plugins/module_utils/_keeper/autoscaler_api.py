"""Answers Ray's autoscaler as an API server would, from a ConfigMap record. Code on a head can send anything."""

from __future__ import annotations

import base64
import contextlib
import copy
import hmac
import json
import re
import ssl
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from .._common.errors import RayOpsError
from .._common.objects import Json, owner_uid
from .._kube.client import Client
from .._kube.errors import Conflict
from .._kube.resources import POD, RAY_CLUSTER, SECRET
from .._ray.pod_cache import RAY_NODES
from .._render.auth import TOKEN_KEY
from .._render.autoscaler_link import credential_name
from .._render.labels import CLUSTER
from .._store.raycluster import ClusterRecord
from .._store.record import IN_CONFIG_MAP
from .._store.records import read_record, write_record
from .metrics import listen

_PATH = re.compile(r"/spec/workerGroupSpecs/([0-9]{1,6})/(replicas|scaleStrategy)")
_LONGEST_BODY = 256 * 1024
_TOKEN_SECONDS = 10.0
_WRITE_TRIES = 5


class Refused(RayOpsError):
    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status


def scaled(document: Json, operations: Any) -> Json:
    """Takes a JSON Patch of counts and workers to delete, and nothing else."""
    document = copy.deepcopy(document)
    groups = document["spec"].get("workerGroupSpecs", [])
    for operation in operations if isinstance(operations, list) else [{}]:
        is_replace = isinstance(operation, dict) and operation.get("op") == "replace"
        match = _PATH.fullmatch(str(operation.get("path"))) if is_replace else None
        if not match or int(match[1]) >= len(groups):
            raise Refused("The autoscaler may only replace a worker group's replicas and scaleStrategy.")
        group, value = groups[int(match[1])], operation.get("value")
        names = value.get("workersToDelete") if isinstance(value, dict) and len(value) == 1 else None
        if match[2] == "replicas" and type(value) is int:
            group["replicas"] = min(max(value, group["minReplicas"]), group["maxReplicas"])
        elif match[2] == "scaleStrategy" and isinstance(names, list) and all(isinstance(name, str) for name in names):
            group["scaleStrategy"] = value
        else:
            raise Refused(f"{match[0]} cannot have this value.", 422)
    return document


class AutoscalerApi:
    def __init__(self, client: Client, kept: Callable[[str], ClusterRecord | None]) -> None:
        self._client = client
        self._kept = kept
        #: By cluster: when its token was read, for which record, and the token.
        self._tokens: dict[str, tuple[float, str, bytes]] = {}

    def answer(self, method: str, url: str, authorization: str, body: bytes) -> Json:
        parts, namespace = urlsplit(url), self._client.namespace
        folder, _, name = parts.path.rpartition("/")
        if folder == RAY_CLUSTER.path(namespace):
            cluster = self._authorised(name, authorization)
            record = self._patch(cluster, body) if method == "PATCH" else self._read(cluster)
            shown = record.as_object()
            return {**shown, "metadata": {**shown["metadata"], "resourceVersion": record.metadata["resourceVersion"]}}
        if (method, parts.path) == ("GET", POD.path(namespace)):
            selector = parse_qs(parts.query).get("labelSelector", [""])[0]
            return self._pods(self._authorised(selector.removeprefix(f"{CLUSTER}="), authorization))
        raise Refused("The autoscaler may only read its cluster's Pods, and read and scale its cluster.")

    def _authorised(self, name: str, authorization: str) -> ClusterRecord:
        cluster = self._kept(name)
        token = self._token(cluster) if cluster and cluster.spec.settings.autoscaler_via_keeper else b""
        if not cluster or not token or not hmac.compare_digest(authorization.encode(), b"Bearer " + token):
            raise Refused("This is not the credential of that cluster's autoscaler.")
        return cluster

    def _token(self, cluster: ClusterRecord) -> bytes:
        read_at, uid, token = self._tokens.get(cluster.name, (0.0, "", b""))
        if uid != cluster.uid or time.monotonic() - read_at > _TOKEN_SECONDS:
            secret = self._client.get(SECRET, credential_name(cluster.name))
            is_own = secret and cluster.owns(secret["metadata"])
            token = base64.b64decode(secret.get("data", {}).get(TOKEN_KEY, "")) if secret and is_own else b""
            self._tokens[cluster.name] = (time.monotonic(), cluster.uid, token)
        return token

    def _read(self, cluster: ClusterRecord) -> ClusterRecord:
        record = read_record(self._client, ClusterRecord, cluster.name, IN_CONFIG_MAP)
        if not record or record.uid != cluster.uid or record.deleting:
            raise Refused(f"RayCluster {cluster.name} is gone.", 404)
        return record

    def _patch(self, cluster: ClusterRecord, body: bytes) -> ClusterRecord:
        try:
            operations = json.loads(body)
        except (ValueError, RecursionError):
            raise Refused("The body is not JSON.", 400) from None
        for _ in range(_WRITE_TRIES):
            record = self._read(cluster)
            edited = record.with_document(scaled(record.document, operations))
            with contextlib.suppress(Conflict):
                return record if edited == record else write_record(self._client, edited)
        raise Refused("The record keeps changing. Try again.", 409)

    def _pods(self, cluster: ClusterRecord) -> Json:
        def trimmed(pod: Json) -> Json | None:
            metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
            return {"metadata": metadata, "status": pod["status"]} if owner_uid(pod) == cluster.uid else None

        pods, version = self._client.list_all(POD, trimmed, labelSelector=f"{CLUSTER}={cluster.name},{RAY_NODES}")
        return {"kind": "PodList", "metadata": {"resourceVersion": version}, "items": list(filter(None, pods))}


def serve_api(address: tuple[str, int], tls_folder: Path, api: AutoscalerApi) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def setup(self) -> None:
            # For each connection, so that a renewed certificate needs no restart and a slow client holds up no other.
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(tls_folder / "tls.crt", tls_folder / "tls.key")
            self.request.settimeout(self.timeout)
            self.request = context.wrap_socket(self.request, server_side=True)
            super().setup()

        def finish(self) -> None:
            super().finish()
            self.request.close()

        def do_GET(self) -> None:
            length = self.headers.get("Content-Length", "0")
            try:
                if not length.isdecimal() or int(length) > _LONGEST_BODY:
                    raise Refused("The body is too long.", 413)
                given = self.headers.get("Authorization", ""), self.rfile.read(int(length))
                status, answer = 200, api.answer(self.command, self.path, *given)
            except RayOpsError as error:
                status = error.status if isinstance(error, Refused) else 503
                answer = {"kind": "Status", "status": "Failure", "code": status, "message": str(error)}
            content = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_PATCH = do_GET  # noqa: N815

        def log_message(self, *_: object, **__: object) -> None:
            """Each autoscaler asks every few seconds."""

    listen(address, Handler)
