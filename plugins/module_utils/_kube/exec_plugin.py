"""Gets credentials from a kubeconfig's exec plugin, and again when they run out."""

from __future__ import annotations

import json
import math
import os
import re
import subprocess
import threading
import time
from datetime import datetime

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.words import end_of
from .connection import Identity, bearer

#: Long enough for a login in a browser.
_SECONDS = 120
_RENEW_BEFORE = 10.0
#: Parallel requests that are all refused need only one new credential.
_FRESH_FOR = 1.0
_CLUSTER_FIELDS = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")


class ExecPlugin:
    def __init__(self, config: Json, cluster: Json) -> None:
        self._argv = [config["command"], *map(str, config.get("args") or ())]
        self._hint = config.get("installHint") or "Install it, or correct the kubeconfig."
        request: Json = {"interactive": False}
        if config.get("provideClusterInfo"):
            extensions = {item["name"]: item.get("extension") for item in cluster.get("extensions") or ()}
            request["cluster"] = {field: cluster[field] for field in _CLUSTER_FIELDS if cluster.get(field)}
            request["cluster"]["config"] = extensions.get("client.authentication.k8s.io/exec")
        info = {"apiVersion": config["apiVersion"], "kind": "ExecCredential", "spec": request}
        own = {item["name"]: str(item["value"]) for item in config.get("env") or ()}
        self._environment = {**os.environ, **own, "KUBERNETES_EXEC_INFO": json.dumps(info)}
        self._identity = Identity()
        self._fetched = self._expires = 0.0
        self._lock = threading.Lock()

    def __call__(self, renew: bool) -> Identity:
        with self._lock:
            now = time.time()
            if (renew or now > self._expires - _RENEW_BEFORE) and now > self._fetched + _FRESH_FOR:
                self._identity, self._expires = self._read(self._run())
                self._fetched = time.time()
            return self._identity

    def _run(self) -> bytes:
        what = f"The kubeconfig's credential plugin {self._argv[0]}"
        try:
            done = subprocess.run(
                self._argv,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
                check=False,
            )
        except OSError as error:
            raise RayOpsError(f"{what} cannot be started: {error.strerror}. {self._hint}") from None
        except subprocess.TimeoutExpired:
            raise RayOpsError(f"{what} gave no answer in {_SECONDS} s. Log in with kubectl first.") from None
        if done.returncode:
            said = end_of(done.stderr.decode(errors="replace").strip(), 1000).rstrip(".") or "it gave no reason"
            raise RayOpsError(f"{what} failed with exit code {done.returncode}: {said}. Log in again.")
        return done.stdout

    def _read(self, output: bytes) -> tuple[Identity, float]:
        try:
            status = json.loads(output)["status"]
            pem = f"{status['clientCertificateData']}\n{status['clientKeyData']}" if not status.get("token") else ""
            expiry = re.sub(r"\.\d+", "", status.get("expirationTimestamp") or "").replace("Z", "+00:00")
            identity = Identity("" if pem else bearer(status["token"]), pem.encode())
            return identity, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        except (AttributeError, KeyError, TypeError, ValueError):
            raise RayOpsError(
                f"The kubeconfig's credential plugin {self._argv[0]} printed no ExecCredential with a token or a "
                "certificate. Check it with kubectl."
            ) from None
