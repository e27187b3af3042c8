"""The API server of one namespace. tests/support/api_contract.py holds it to the real one."""

import base64
import functools
import itertools
import json
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from tests.simulation.cluster.quota import Quotas
from tests.simulation.cluster.rbac import Rbac
from tests.simulation.cluster.selectors import selector
from tests.simulation.cluster.store import NAMESPACE, Store, Stored
from tests.simulation.machine.standard_library import timestamp

_SERVED = {
    "v1": "ConfigMap Event LimitRange Node PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
    "apps/v1": "Deployment",
    "batch/v1": "Job",
    "coordination.k8s.io/v1": "Lease",
    "networking.k8s.io/v1": "Ingress NetworkPolicy",
    "policy/v1": "PodDisruptionBudget",
    "rbac.authorization.k8s.io/v1": "Role RoleBinding",
}
_PLURALS = {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}
#: By plural, the API version and the kind.
KINDS = {
    _PLURALS.get(kind, f"{kind.lower()}s"): (version, kind)
    for version, kinds in _SERVED.items()
    for kind in kinds.split()
}
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_SERVERS_OWN = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation")


class Refusal(Exception):
    def __init__(self, status, reason, message):
        super().__init__(message)
        self.status = status
        self.body = {"kind": "Status", "status": "Failure", "reason": reason, "message": message, "code": status}


class Target(NamedTuple):
    version: str
    plural: str
    name: str
    subresource: str
    #: For a proxy, the path and the query that are passed on.
    rest: str
    query: dict


@functools.lru_cache(maxsize=4096)
def target_of(url):
    path, mark, query = url.partition("?")
    parts = path.split("/")[1:]
    size = 2 if parts[0] == "api" else 3
    version, parts = "/".join(parts[1:size]), parts[size:]
    plural, name, subresource, *rest = [*(parts[2:] if parts[2:] and parts[0] == "namespaces" else parts), "", "", ""]
    return Target(
        version, plural, unquote(name), subresource, f"/{'/'.join(rest[:-3])}{mark}{query}", dict(parse_qsl(query))
    )


class Api:
    def __init__(self, scheduler):
        self.store = Store(scheduler)
        self.rbac = Rbac(self.store)
        self._quotas = Quotas(self.store)
        self._serial = itertools.count(1)
        #: By continue token, what is left of a list and its version.
        self._pages = {}

    def answer(self, user, method, url, body=None, actor=None):
        """The status and the JSON text."""
        try:
            answer = self._answer(user, method, target_of(url), json.loads(body) if body else {}, actor)
        except Refusal as refusal:
            return refusal.status, json.dumps(refusal.body).encode()
        if isinstance(answer, dict):
            answer = answer.raw if isinstance(answer, Stored) else json.dumps(answer).encode()
        return 201 if method == "POST" else 200, answer

    def authorize(self, user, method, target):
        verb = _VERBS[method]
        if method == "GET" and not target.name:
            verb = "watch" if "watch" in target.query else "list"
        group, resource = target.version.rpartition("/")[0], f"{target.plural}/{target.subresource}".rstrip("/")
        if not self.rbac.allows(user, verb, group, resource, target.name):
            lack = f'User "{user}" cannot {verb} resource "{resource}" in API group "{group}"'
            raise Refusal(403, "Forbidden", f'{target.plural} is forbidden: {lack} in the namespace "{NAMESPACE}"')
        if KINDS.get(target.plural, [None])[0] != target.version:
            raise Refusal(404, "NotFound", "the server could not find the requested resource")

    def watch(self, target, send):
        """Sends a line for each change after the version asked for. Returns what ends it."""
        matches = selector(target.query.get("labelSelector", ""), target.query.get("fieldSelector", ""))

        def on_change(change):
            if change.plural == target.plural:
                was, is_now = (bool(obj) and matches(obj) for obj in (change.before, change.after))
                if was or is_now:
                    kind = b"DELETED" if not is_now else b"MODIFIED" if was else b"ADDED"
                    send(b'{"type":"%s","object":%s}\n' % (kind, change.object.raw))

        for change in self.store.changes[int(target.query["resourceVersion"]) :]:
            on_change(change)
        self.store.listeners.append(on_change)
        return lambda: on_change in self.store.listeners and self.store.listeners.remove(on_change)

    def _answer(self, user, method, target, body, actor):
        plural, name, query = target.plural, target.name, target.query
        if not plural:
            return _discovery(target.version)
        if plural == "selfsubjectreviews":
            return {"status": {"userInfo": {"username": user}}}
        if plural == "selfsubjectaccessreviews":
            return self._review(user, body["spec"]["resourceAttributes"])
        self.authorize(user, method, target)
        if method == "GET":
            return self.existing(plural, name) if name else self._list(plural, query)
        if method == "POST":
            return self.create(plural, body, actor, is_dry="dryRun" in query)
        if method == "DELETE":
            return self.delete(plural, name, body, actor)
        live = self.existing(plural, name)
        wanted = body if method == "PUT" else merged(live, body)
        _check_preconditions(plural, live, wanted["metadata"], is_patch=method == "PATCH")
        return self._update(target, live, wanted, actor)

    def existing(self, plural, name):
        if obj := self.store.get(plural, name):
            return obj
        raise Refusal(404, "NotFound", f'{plural} "{name}" not found')

    def _review(self, user, right):
        resource = f"{right['resource']}/{right.get('subresource', '')}".rstrip("/")
        allowed = self.rbac.allows(user, right["verb"], right.get("group", ""), resource, right.get("name", ""))
        return {"status": {"allowed": allowed}}

    def _list(self, plural, query):
        if "continue" in query:
            found, version = self._pages[query["continue"]]
        else:
            found = self.store.list(plural, query.get("labelSelector", ""), query.get("fieldSelector", ""))
            version = len(self.store.changes)
        limit, token = int(query.get("limit", 0)) or len(found), b""
        if found[limit:]:
            self._pages[name := f"page-{len(self._pages)}"] = (found[limit:], version)
            token = b',"continue":"%s"' % name.encode()
        items = b",".join(obj.raw for obj in found[:limit])
        return b'{"metadata":{"resourceVersion":"%d"%s},"items":[%s]}' % (version, token, items)

    def create(self, plural, body, actor=None, *, is_dry=False):
        name, (version, kind) = body["metadata"]["name"], KINDS[plural]
        if refusal := self._quotas.refusal(plural):
            raise Refusal(403, "Forbidden", f'{plural} "{name}" is forbidden: {refusal}')
        if self.store.get(plural, name):
            raise Refusal(409, "AlreadyExists", f'{plural} "{name}" already exists')
        given = {"uid": f"uid-{next(self._serial):05}", "namespace": NAMESPACE, "creationTimestamp": timestamp()}
        obj = _normalised({**body, "apiVersion": version, "kind": kind, "metadata": {**body["metadata"], **given}})
        if plural == "pods":
            obj["status"] = {"phase": "Pending"}
        elif plural == "deployments":
            obj["status"], obj["metadata"]["generation"] = {}, 1
        elif plural == "services":
            obj["spec"] = {"type": "ClusterIP", "clusterIP": "192.0.2.1", **obj["spec"]}
        return obj if is_dry else self.store.put(plural, obj, actor)

    def _update(self, target, live, wanted, actor):
        if target.subresource == "status":
            obj = {**live, "status": wanted["status"]}
        else:
            own = {
                key: live["metadata"][key]
                for key in (*_SERVERS_OWN, "namespace", "resourceVersion")
                if key in live["metadata"]
            }
            kept = {key: live[key] for key in ("apiVersion", "kind", "status") if key in live}
            obj = _normalised({**wanted, **kept, "metadata": {**wanted["metadata"], **own}})
            if "generation" in own and obj["spec"] != live["spec"]:
                obj["metadata"]["generation"] += 1
        return obj if obj == live or "dryRun" in target.query else self.store.put(target.plural, obj, actor)

    def delete(self, plural, name, options=None, actor=None):
        live, options = self.existing(plural, name), options or {}
        _check_preconditions(plural, live, options.get("preconditions", {}))
        grace = options.get("gracePeriodSeconds")
        if plural != "pods" or not live["spec"].get("nodeName") or live["status"]["phase"] in ("Succeeded", "Failed"):
            grace = 0
        elif grace is None:
            grace = live["spec"].get("terminationGracePeriodSeconds", 30)
        if options.get("dryRun") or (grace and live.is_terminating):
            return live
        if grace:
            ending = {"deletionTimestamp": timestamp(grace), "deletionGracePeriodSeconds": grace}
            return self.store.put(plural, {**live, "metadata": {**live["metadata"], **ending}}, actor)
        last = self.store.remove(plural, name, actor)
        if plural in ("pods", "services", "serviceaccounts"):
            return last
        return {"kind": "Status", "status": "Success", "details": {"name": name, "uid": last.uid}}


def merged(live, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(live) if isinstance(live, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def _check_preconditions(plural, live, given, *, is_patch=False):
    failed = f'Operation cannot be fulfilled on {plural} "{live.name}"'
    if (given.get("uid") or live.uid) != live.uid:
        if is_patch:
            raise Refusal(422, "Invalid", f'"{live.name}" is invalid: metadata.uid: Invalid value: field is immutable')
        uids = f"UID in precondition: {given['uid']}, UID in object meta: {live.uid}"
        raise Refusal(409, "Conflict", f"{failed}: Precondition failed: {uids}")
    if given.get("resourceVersion") not in (None, "", live["metadata"]["resourceVersion"]):
        raise Refusal(409, "Conflict", f"{failed}: the object has been modified")


def _normalised(obj):
    """Go leaves out what is empty, and a Secret's stringData is only a way to write its data."""
    if "stringData" in obj:
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in obj.pop("stringData").items()}
        obj["data"] = {**obj.get("data", {}), **encoded}
    obj["metadata"] = {key: value for key, value in obj["metadata"].items() if value}
    return {key: value for key, value in obj.items() if value or key == "status"}


def _discovery(version):
    if version not in _SERVED:
        raise Refusal(404, "NotFound", "the server could not find the requested resource")
    served = [(plural, kind) for plural, (of_version, kind) in KINDS.items() if of_version == version]
    return {"resources": [{"name": plural, "kind": kind, "namespaced": kind != "Node"} for plural, kind in served]}
