"""Ray's job API."""

from __future__ import annotations

import hashlib
import io
import json
import re
import shlex
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from .._common.credential_text import names_credential
from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.redact import Scrubber, redacted, secrets_in
from .._common.words import start_of
from .._kube.client import parse_object
from .._render.pod.python import find_python
from .dashboard import Answer, Dashboard
from .nodes import RayUnreachable

#: A job's final states.
ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
#: Ray itself may take 10 s to find the head's agent, and an upload is up to 100 MiB.
_SUBMIT_SECONDS, _UPLOAD_SECONDS = 60.0, 300.0
#: In a program or in data, what stands under a credential's name is seldom one.
_SETTINGS = re.compile(r"(^|/)(\.[^/]+|credentials)$|\.(env|ini|cfg|conf|toml|ya?ml|json|properties|sh|pem|key)$")
_MOST_SETTINGS_BYTES, _MOST_SETTINGS_FILES = 2**14, 1000
#: Such as `metric_key: val_loss`: a plain word that names a column or a metric, and that a log is full of.
_FIELD_NAME = re.compile(
    r"""\b(\w{1,80})[_-]key["']? *[:=] *["']?([a-z][a-z_/.]*)["']?[ \r]*(?:[,}#]|$)""", re.MULTILINE
)
#: In the metadata of a job that ends another, which it names.
ENDS_KEY = "rayops.k8s/ends"
# A stop only queues a call to the job's supervisor, an actor that has yet to start. Ray has no request that kills it.
_END_SUPERVISOR = """
import sys, ray, ray.util
ray.init(logging_level="ERROR")
for actor in ray.util.list_named_actors(all_namespaces=True):
    if actor["name"] == "_ray_internal_job_actor_" + sys.argv[1]:
        ray.kill(ray.get_actor(actor["name"], actor["namespace"]))
        print("Ended job", sys.argv[1], "which had not started.")
"""


class SubmissionRefused(RayOpsError):
    """Ray will not take this job, however often it is sent."""


class LocalCode(NamedTuple):
    #: Of all that was read. It is part of the job's identity.
    digest: str
    #: The fields that replace the spec's.
    runtime_env: Json
    #: By the name that those fields use.
    uploads: dict[str, bytes]

    @property
    def working_dir(self) -> str:
        """Its name among the uploads; empty if only other files are local."""
        return str(self.runtime_env.get("working_dir", "")).removeprefix("gcs://")

    def credentials(self) -> set[str]:
        """Those in its files of settings, such as .env. No Pod has them, and a job may print them all the same."""
        return {found for text in self._settings() for found in secrets_in(text) - _field_names(text)}

    def has_credentials(self) -> bool:
        return any(map(secrets_in, [self.runtime_env, *self._settings()]))

    def public_digest(self) -> str:
        """Without the credentials in its settings, so that no guess at one can be tried against it. Code is whole."""
        if not self.has_credentials():
            return self.digest
        scrubber, working_dir = Scrubber(secrets_in([self.runtime_env, *self._settings()])), self.working_dir
        fields = {key: value for key, value in self.runtime_env.items() if key not in ("working_dir", "py_modules")}
        parts = [json.dumps(redacted(fields), sort_keys=True).encode()]
        parts += [content for name, content in sorted(self.uploads.items()) if name != working_dir]
        if working_dir:
            with zipfile.ZipFile(io.BytesIO(self.uploads[working_dir])) as zipped:
                for name in sorted(zipped.namelist()):
                    text = zipped.read(name).decode(errors="surrogateescape")
                    hidden = scrubber.scrub(text) if _SETTINGS.search(name) else text
                    parts += [name.encode(), hidden.encode(errors="surrogateescape")]
        return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:32]

    def _settings(self) -> Iterator[str]:
        if not self.working_dir:
            return
        with zipfile.ZipFile(io.BytesIO(self.uploads[self.working_dir])) as zipped:
            small = [info for info in zipped.infolist() if info.file_size <= _MOST_SETTINGS_BYTES]
            for info in [info for info in small if _SETTINGS.search(info.filename)][:_MOST_SETTINGS_FILES]:
                yield zipped.read(info).decode(errors="replace")

    def packed(self) -> bytes:
        """In one piece, for the keeper to store: a line of JSON, and then the uploads."""
        sizes = [(name, len(content)) for name, content in self.uploads.items()]
        return b"".join([json.dumps([self.digest, self.runtime_env, sizes]).encode(), b"\n", *self.uploads.values()])

    @classmethod
    def unpack(cls, packed: bytes) -> LocalCode:
        stream = io.BytesIO(packed)
        digest, runtime_env, sizes = json.loads(stream.readline())
        return cls(digest, runtime_env, {name: stream.read(size) for name, size in sizes})


class Jobs:
    def __init__(self, dashboard: Dashboard) -> None:
        self.dashboard = dashboard

    def get(self, job_id: str) -> Json | None:
        """None only if Ray itself says that it has no such job."""
        answer = self.dashboard.request("GET", _path(job_id))
        if answer.status == 404:
            return None
        report = parse_object(answer.body) if answer.status == 200 else None
        if not report or "status" not in report:
            raise _unexpected("describe the job", answer)
        return report

    def listed(self) -> list[Json]:
        return list(self.dashboard.get_json("/api/jobs/"))

    def submit(self, body: Json) -> None:
        """Safe to repeat: Ray refuses a second job with the same id."""
        answer = self.dashboard.request("POST", "/api/jobs/", json.dumps(body).encode(), _SUBMIT_SECONDS)
        if answer.status == 400 and "already exists" not in answer.text:
            raise SubmissionRefused(_last_line(answer))
        if answer.status != 200 and "already exists" not in answer.text:
            raise _unexpected("take the job", answer)

    def stop(self, job_id: str) -> None:
        answer = self.dashboard.request("POST", f"{_path(job_id)}/stop", b"{}")
        if answer.status not in (200, 404):
            raise _unexpected("stop the job", answer)

    def end_pending(self, job_id: str, helper_id: str) -> None:
        """Has a small job on the head end one that cannot start. Ray then says that it failed. Safe to repeat."""
        entrypoint = python_entrypoint(_END_SUPERVISOR, job_id)
        self.submit({"entrypoint": entrypoint, "submission_id": helper_id, "metadata": {ENDS_KEY: job_id}})

    def forget(self, job_id: str) -> None:
        """Frees the id of a job that has ended."""
        answer = self.dashboard.request("DELETE", _path(job_id))
        if answer.status not in (200, 404):
            raise _unexpected("delete the earlier job", answer)

    def has_package(self, name: str) -> bool:
        """Asking also keeps Ray from dropping it before it is used."""
        return self.dashboard.request("GET", f"/api/packages/gcs/{name}").status == 200

    def upload(self, name: str, package: bytes) -> None:
        if not self.has_package(name):
            answer = self.dashboard.request("PUT", f"/api/packages/gcs/{name}", package, _UPLOAD_SECONDS)
            if answer.status != 200:
                raise _unexpected("take the working_dir", answer)


def mark_of(report: Json, key: str) -> str:
    """From a job's metadata, which Ray gives as null where there is none."""
    return str((report.get("metadata") or {}).get(key, ""))


def python_entrypoint(script: str, argument: str) -> str:
    return f'{find_python()}exec "$python" -c {shlex.quote(script)} {shlex.quote(argument)}'


def _field_names(settings: str) -> set[str]:
    return {word for kind, word in _FIELD_NAME.findall(settings) if not names_credential(f"{kind}key")}


def _path(job_id: str) -> str:
    return f"/api/jobs/{quote(job_id, safe='')}"


def _last_line(answer: Answer) -> str:
    """Ray answers with a whole traceback."""
    return start_of(next((line.strip() for line in reversed(answer.text.splitlines()) if line.strip(" .")), ""), 400)


def _unexpected(attempt: str, answer: Answer) -> RayUnreachable:
    return RayUnreachable(f"Ray did not {attempt} (HTTP {answer.status}: {_last_line(answer)})")
