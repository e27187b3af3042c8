"""Ray's job API."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.words import start_of
from .._kube.client import parse_object
from .dashboard import Answer, Dashboard
from .nodes import RayUnreachable

#: A job's final states.
ENDED = ("SUCCEEDED", "FAILED", "STOPPED")
#: Ray itself may take 10 s to find the head's agent, and an upload is up to 100 MiB.
_SUBMIT_SECONDS, _UPLOAD_SECONDS = 60.0, 300.0
_END_BYTES = 2**20
_LINE_MARKS = (b"\\n", b"\\r", b" ")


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
        self._dashboard = dashboard

    def get(self, job_id: str) -> Json | None:
        """None only if Ray itself says that it has no such job."""
        answer = self._dashboard.request("GET", _path(job_id))
        if answer.status == 404:
            return None
        report = parse_object(answer.body) if answer.status == 200 else None
        if not report or "status" not in report:
            raise _unexpected("describe the job", answer)
        return report

    def running(self) -> list[str]:
        """The ids of submitted jobs, and of drivers that connected by themselves."""
        jobs = [job for job in self._dashboard.get_json("/api/jobs/") if job["status"] in ("PENDING", "RUNNING")]
        return sorted(job.get("submission_id") or job["job_id"] for job in jobs)

    def submit(self, body: Json) -> None:
        """Safe to repeat: Ray refuses a second job with the same id."""
        answer = self._dashboard.request("POST", "/api/jobs/", json.dumps(body).encode(), _SUBMIT_SECONDS)
        if answer.status == 400 and "already exists" not in answer.text:
            raise SubmissionRefused(_last_line(answer))
        if answer.status != 200 and "already exists" not in answer.text:
            raise _unexpected("take the job", answer)

    def logs(self, job_id: str, *, only_end: bool = False) -> str | None:
        """None if Ray cannot get at them, as when the driver's node has gone."""
        answer = self._dashboard.request("GET", f"{_path(job_id)}/logs", read=end_of_log if only_end else None)
        return (parse_object(answer.body) or {}).get("logs") if answer.status == 200 else None

    def stop(self, job_id: str) -> None:
        answer = self._dashboard.request("POST", f"{_path(job_id)}/stop", b"{}")
        if answer.status not in (200, 404):
            raise _unexpected("stop the job", answer)

    def forget(self, job_id: str) -> None:
        """Frees the id of a job that has ended."""
        answer = self._dashboard.request("DELETE", _path(job_id))
        if answer.status not in (200, 404):
            raise _unexpected("delete the earlier job", answer)

    def upload(self, name: str, package: bytes) -> None:
        """Asking whether Ray has it also keeps Ray from dropping it before the job starts."""
        path = f"/api/packages/gcs/{name}"
        if self._dashboard.request("GET", path).status != 200:
            answer = self._dashboard.request("PUT", path, package, _UPLOAD_SECONDS)
            if answer.status != 200:
                raise _unexpected("take the working_dir", answer)


def end_of_log(pieces: Iterable[bytes], most: int = _END_BYTES) -> bytes:
    """Ray's answer with all but the last lines blanked, so that those keep their numbers."""
    kept, lines, is_cut = b"", 0, False
    for piece in pieces:
        kept += piece
        if len(kept) > 2 * most:
            # Either mark ends between two characters of the JSON string, never inside an escape.
            cut = next((at + len(mark) for mark in _LINE_MARKS if (at := kept.find(mark, -most, -8)) >= 0), 0)
            lines += kept.count(b"\\n", 0, cut or len(kept) - 8)
            kept, is_cut = kept[cut or -8 :], True
    return b'{"logs": "' + b"\\n" * max(lines, 1) + kept if is_cut else kept


def _path(job_id: str) -> str:
    return f"/api/jobs/{quote(job_id, safe='')}"


def _last_line(answer: Answer) -> str:
    """Ray answers with a whole traceback."""
    return start_of(next((line.strip() for line in reversed(answer.text.splitlines()) if line.strip(" .")), ""), 400)


def _unexpected(attempt: str, answer: Answer) -> RayUnreachable:
    return RayUnreachable(f"Ray did not {attempt} (HTTP {answer.status}: {_last_line(answer)})")
