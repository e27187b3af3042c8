"""Every request of an actor passes here. It takes time, in which others act, and a trap may spring on it."""

import contextlib
import json
from dataclasses import dataclass
from types import SimpleNamespace

from greenlet import getcurrent
from urllib3.exceptions import ProtocolError

from tests.simulation.cluster.api import Refusal, target_of
from tests.simulation.machine.product import product
from tests.simulation.machine.threads import SimpleQueue
from tests.support.stand_in_ray.head import METRICS_PORT
from tests.support.stand_in_ray.jobs import AGENT_PORT

#: What every job leaves in its folder.
ARTIFACT = "model.txt"
_BYTES_A_SECOND = 1_500_000


@dataclass(slots=True)
class Request:
    actor: object
    method: str
    #: Of the API server, or of Ray for a request that goes straight to a Pod.
    path: str
    body: bytes
    #: When it was answered, and how. The status is 0 until then.
    time: float = 0.0
    status: int = 0

    @property
    def writes(self):
        is_trial = "dryRun" in self.path or b'"dryRun"' in self.body or self.path.endswith("reviews")
        return self.method != "GET" and not is_trial


@dataclass
class Trap:
    """Calls `spring` with the first request that matches: before it has arrived, or after it has had its effect."""

    matches: object
    spring: object
    after: bool = False
    request: Request | None = None


class Response:
    def __init__(self, status, data, headers=None):
        self.status, self.data, self.headers = status, data, headers or {}

    def stream(self, _size):
        yield self.data

    def release_conn(self):
        pass

    drain_conn = close = shutdown = release_conn


class Network:
    def __init__(self, scheduler, api, ray, log):
        self.requests = []
        self.traps = []
        #: By the name of a Pod, what its containers have printed.
        self.pod_logs = {}
        self._scheduler = scheduler
        self._api = api
        self._ray = ray
        self._log = log

    def log(self, line):
        self._log(f"{getcurrent().actor.name} logs: {line}")

    def request(self, transport, _identity, method, path, body, headers, _timeout, _stream):
        """In place of Transport._once."""
        actor, target = getcurrent().actor, target_of(path)
        user = dict(transport.connection.impersonation).get("Impersonate-User", actor.user)

        def serve():
            if not (target.subresource in ("proxy", "log") or "watch" in target.query):
                return Response(*self._api.answer(user, method, path, body, actor))
            try:
                self._api.authorize(user, method, target)
                if not target.subresource:
                    return _Watch(self._scheduler, self._api, target, actor)
                name, _, port = target.name.partition(":")
                pod = self._api.existing("pods", name)
                if target.subresource == "log":
                    return Response(200, self.pod_logs.get(name, "").encode())
                if answer := self._ask_ray(actor, pod, int(port), method, target.rest, headers, body):
                    return answer
                raise Refusal(503, "ServiceUnavailable", "error trying to reach service: connection refused")
            except Refusal as refusal:
                return Response(refusal.status, json.dumps(refusal.body).encode())

        return self._travel(Request(actor, method, path, body or b""), serve)

    def pool(self, address, port, **_):
        """In place of urllib3's HTTPConnectionPool."""

        def request(method, path, body=None, headers=None, **_):
            def serve():
                pods = self._api.store.objects["pods"].values()
                pod = next((pod for pod in pods if pod["status"].get("podIP") == address), None)
                return (pod and self._ask_ray(actor, pod, port, method, path, headers or {}, body)) or Response(0, b"")

            actor = getcurrent().actor
            response = self._travel(Request(actor, method, path, body or b""), serve)
            if not response.status:
                raise ProtocolError("connection refused")
            return response

        return contextlib.nullcontext(SimpleNamespace(request=request))

    def run_in_pod(self, client, pod, _container, command, _timeout, sink=None, stdin=b""):
        """In place of the product's. It knows the scripts that act on Ray, ask the dashboard and send artifacts."""
        actor, module = getcurrent().actor, product("_kube.exec")
        path = f"/api/v1/namespaces/{client.namespace}/pods/{pod}/exec"

        def serve():
            try:
                self._api.authorize(actor.user, "POST", target_of(path))
                found = self._api.existing("pods", pod)
            except Refusal as refusal:
                return Response(refusal.status, str(refusal))
            head = self._ray.head_of(found)
            return (
                Response(200, self._execute(actor, found, head, command, stdin))
                if head
                else Response(500, "no container")
            )

        try:
            response = self._travel(Request(actor, "GET", path, stdin), serve)
        except ProtocolError as error:
            raise module.ExecFailed(f"exec in Pod {pod} was cut off", may_pass=True) from error
        if response.status != 200:
            message = f"exec in Pod {pod} failed: {response.data}"
            raise module.ExecRefused(message, may_pass=response.status == 500, is_final=response.status == 403)
        if response.data is None:
            return module.ExecResult(False, b"", "The simulated image cannot run that.")
        if sink:
            sink(response.data)
        return module.ExecResult(True, b"" if sink else response.data, "")

    def _execute(self, actor, pod, head, command, stdin):
        line, _, body = stdin.partition(b"\n")
        given = json.loads(line)[0] if line else {}
        if "address" in given or "count_kills_on" in given:
            return head.run_script(given).encode()
        if "url" in given:
            port, _, path = given["url"].split(":", 2)[2].partition("/")
            headers = {**given["headers"], **({"Authorization": f"Bearer {head.token}"} if head.token else {})}
            answer = self._ask_ray(actor, pod, int(port), given["method"], f"/{path}", headers, body)
            return f"{answer.status} {answer.headers.get('Content-Range', '')}\n".encode() + answer.data
        if ARTIFACT in command[-1]:
            return b'{"name": "%s", "size": 7}\nweights{"unmatched": []}\n' % ARTIFACT.encode()
        return None

    def _ask_ray(self, actor, pod, port, method, path, headers, body):
        head = self._ray.head_of(pod) if port in (AGENT_PORT, METRICS_PORT) else self._ray.heads.get(pod.name)
        if not head:
            return None
        status, content = self._ray.answer(actor, head, method, path, headers, body, port, pod.name)
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        if port != AGENT_PORT or status != 200 or "Range" not in headers:
            return Response(status, content)
        first, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
        piece = content[first : last + 1]
        span = f"{first}-{first + len(piece) - 1}" if piece else "*"
        return Response(206 if piece else 416, piece, {"Content-Range": f"bytes {span}/{len(content)}"})

    def _travel(self, request, serve):
        self._one_way(request, len(request.body), after=False)
        response = serve()
        request.time, request.status = self._scheduler.now, response.status
        self.requests.append(request)
        self._one_way(request, len(response.data or ""), after=True)
        return response

    def _one_way(self, request, size, *, after):
        for trap in self.traps:
            if trap.after == after and not trap.request and trap.matches(request):
                trap.request = request
                trap.spring(request)
        # Mostly a few milliseconds, and now and then long enough for another's whole pass.
        self._scheduler.block(0.001 + 0.03 * request.actor.random.random() ** 6 + size / _BYTES_A_SECOND)


class _Watch(Response):
    """Its events arrive late, and in order."""

    def __init__(self, scheduler, api, target, actor):
        super().__init__(200, b"")
        self._lines, self._last = SimpleQueue(), 0.0

        def send(line):
            if not actor.is_dead:
                self._last = max(self._last + 1e-6, scheduler.now + 0.001 + 0.1 * actor.random.random() ** 6)
                scheduler.later(self._last - scheduler.now, self._lines.put, line)

        self._stop = api.watch(target, send)
        scheduler.later(int(target.query["timeoutSeconds"]), self.close)

    def stream(self, _size):
        return iter(self._lines.get, None)

    def close(self):
        self._stop()
        self._lines.put(None)

    shutdown = close
