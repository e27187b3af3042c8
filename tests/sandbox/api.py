"""A small raw-JSON client for the API server. It shares no code with the collection that it helps to test."""

import json
from collections.abc import Iterator
from typing import Any

import urllib3

from tests.sandbox.errors import SandboxError

Object = dict[str, Any]


class ApiError(SandboxError):
    def __init__(self, method: str, path: str, status: int, body: str) -> None:
        super().__init__(f"{method} {path} was answered with {status}: {body}")
        self.status = status
        self.body = body


class Api:
    def __init__(self, url: str, ca_file: str, token: str) -> None:
        self._url = url
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": "sandbox"}
        self._pool = urllib3.PoolManager(ca_certs=ca_file, maxsize=16, retries=False)

    def request(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None, timeout: float = 60
    ) -> Any:
        """Return the answer, decoded if it is JSON. A PATCH is a merge patch, or a JSON patch if `body` is a list."""
        media_type = "json"
        if method == "PATCH":
            media_type = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        response = self._pool.request(
            method,
            self._url + path,
            body=None if body is None else json.dumps(body),
            headers={**self._headers, "Content-Type": f"application/{media_type}", **(headers or {})},
            timeout=timeout,
            redirect=False,
        )
        text = response.data.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(method, path, response.status, text)
        return json.loads(text) if text and "json" in response.headers.get("Content-Type", "") else text

    def watch(self, path: str, seconds: int) -> Iterator[bytes]:
        """Pieces of a watch of a collection's metadata, which begins with what is there."""
        headers = {**self._headers, "Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
        url = f"{self._url}{path}?watch=true&timeoutSeconds={seconds}"
        with self._pool.request("GET", url, headers=headers, timeout=seconds + 10, preload_content=False) as response:
            yield from response.stream()

    def find(self, path: str) -> Any:
        """GET, with None for what does not exist."""
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def poll(self, path: str) -> Any:
        """GET, with None for any failure: for a server that may still be starting."""
        try:
            return self.request("GET", path, timeout=5)
        except (ApiError, urllib3.exceptions.HTTPError):
            return None
