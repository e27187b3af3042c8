"""What the simulation relies on in an API server. Each function is run against the real one and the one in memory.

`api` has `namespace`; `call(method, path, body, user)`, which returns the status and the answer; `watch(path)`,
which returns the events so far; and `eventually(fn)`.
"""

from urllib.parse import quote

RBAC = "rbac.authorization.k8s.io"
_ROOTS = {"leases": "/apis/coordination.k8s.io/v1", "deployments": "/apis/apps/v1"}
_ROOTS |= dict.fromkeys(("roles", "rolebindings"), f"/apis/{RBAC}/v1")
_POD_SPEC = {"containers": [{"name": "main", "image": "none"}]}


def _path(api, plural, name=""):
    return f"{_ROOTS.get(plural, '/api/v1')}/namespaces/{api.namespace}/{plural}/{name}".rstrip("/")


def _create(api, plural, name, metadata=None, **fields):
    status, made = api.call("POST", _path(api, plural), {"metadata": {"name": name, **(metadata or {})}, **fields})
    assert status == 201, made
    return made


def _get(api, plural, name):
    status, found = api.call("GET", _path(api, plural, name))
    return found if status == 200 else None


def _refusal(answer):
    return answer[0], answer[1].get("reason")


def _version(obj):
    return int(obj["metadata"]["resourceVersion"])


def _names(page):
    return [item["metadata"]["name"] for item in page["items"]]


def _owner(obj):
    return {"apiVersion": "v1", "kind": "ConfigMap", "name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}


def names_are_unique_and_uids_are_new(api):
    first, path = _create(api, "configmaps", "one"), _path(api, "configmaps", "one")
    assert _refusal(api.call("POST", _path(api, "configmaps"), {"metadata": {"name": "one"}})) == (409, "AlreadyExists")
    assert api.call("DELETE", path, {})[1]["status"] == "Success"
    for method, body in (("GET", None), ("PUT", {"metadata": {"name": "one"}}), ("PATCH", {}), ("DELETE", {})):
        assert _refusal(api.call(method, path, body)) == (404, "NotFound")
    assert _create(api, "configmaps", "one")["metadata"]["uid"] != first["metadata"]["uid"]


def a_write_is_conditional_on_the_version(api):
    for plural, field, value in (("configmaps", "data", {"a": "1"}), ("leases", "spec", {"holderIdentity": "me"})):
        first, path = _create(api, plural, "one"), _path(api, plural, "one")
        status, second = api.call("PUT", path, {**first, field: value})
        assert status == 200
        assert _version(second) > _version(first)
        assert _version(api.call("PUT", path, second)[1]) == _version(second)
        stale = {"resourceVersion": first["metadata"]["resourceVersion"]}
        for method, body in (("PUT", first), ("PATCH", {"metadata": stale}), ("DELETE", {"preconditions": stale})):
            assert _refusal(api.call(method, path, body)) == (409, "Conflict")
        assert _get(api, plural, "one")[field] == value


def a_write_is_conditional_on_the_uid(api):
    _create(api, "configmaps", "one")
    path, other = _path(api, "configmaps", "one"), {"uid": "00000000-0000-0000-0000-000000000000"}
    for method, body, status, words in (
        ("DELETE", {"preconditions": other}, 409, "UID in"),
        ("PUT", {"metadata": {"name": "one", **other}}, 409, "UID in"),
        ("PATCH", {"metadata": other}, 422, "metadata.uid"),
    ):
        answer = api.call(method, path, body)
        assert answer[0] == status
        assert words in answer[1]["message"]


def a_patch_merges_and_what_is_empty_is_left_out(api):
    made = _create(api, "configmaps", "one", {"labels": {}, "ownerReferences": []}, data={"a": "1", "b": "2"})
    assert not made["metadata"].keys() & {"labels", "ownerReferences"}
    path = _path(api, "configmaps", "one")
    assert api.call("PATCH", path, {"data": {"a": None, "c": "3"}})[1]["data"] == {"b": "2", "c": "3"}
    assert "data" not in api.call("PATCH", path, {"data": {"b": None, "c": None}})[1]
    assert _create(api, "secrets", "one", stringData={"a": "text"})["data"] == {"a": "dGV4dA=="}


def a_dry_run_is_checked_and_not_stored(api):
    made, path = _create(api, "configmaps", "one"), _path(api, "configmaps")
    assert api.call("POST", f"{path}?dryRun=All", {"metadata": {"name": "two"}})[0] == 201
    assert api.call("POST", f"{path}?dryRun=All", {"metadata": {"name": "one"}})[0] == 409
    assert api.call("PATCH", f"{path}/one?dryRun=All", {"data": {"a": "1"}})[1]["data"] == {"a": "1"}
    assert api.call("DELETE", f"{path}/one", {"dryRun": ["All"]})[0] == 200
    assert (_get(api, "configmaps", "one"), _get(api, "configmaps", "two")) == (made, None)


def selectors_choose(api):
    for name, labels in (("a", {"x.io/k": "1"}), ("b", {"x.io/k": "2", "m": "1"}), ("c", {})):
        _create(api, "secrets", name, {"labels": labels})
    for parameter, text, names in (
        ("labelSelector", "x.io/k=1", "a"),
        ("labelSelector", "x.io/k!=1", "bc"),
        ("labelSelector", "x.io/k", "ab"),
        ("labelSelector", "!m", "ac"),
        ("labelSelector", "x.io/k in (1,2),m=1", "b"),
        ("labelSelector", "x.io/k notin (2)", "ac"),
        ("fieldSelector", "metadata.name=b", "b"),
        ("fieldSelector", "metadata.name!=b", "ac"),
    ):
        assert _names(api.call("GET", f"{_path(api, 'secrets')}?{parameter}={quote(text)}")[1]) == list(names), text


def pages_show_one_moment(api):
    for name in "cab":
        _create(api, "secrets", name)
    first = api.call("GET", f"{_path(api, 'secrets')}?limit=2")[1]
    _create(api, "secrets", "d")
    second = api.call("GET", f"{_path(api, 'secrets')}?limit=2&continue={first['metadata']['continue']}")[1]
    assert (_names(first), _names(second)) == (["a", "b"], ["c"])
    assert (_version(second), second["metadata"].get("continue")) == (_version(first), None)


def a_watch_tells_of_later_changes_in_order(api):
    chosen, path = {"labels": {"k": "1"}}, _path(api, "secrets")
    _create(api, "secrets", "a", chosen)
    version = _version(api.call("GET", path)[1])
    _create(api, "secrets", "b")
    api.call("PATCH", f"{path}/a", {"data": {"a": "AA=="}})
    api.call("PATCH", f"{path}/b", {"metadata": chosen})
    api.call("PATCH", f"{path}/a", {"metadata": {"labels": None}})
    api.call("DELETE", f"{path}/b", {})
    events = api.watch(f"{path}?watch=true&labelSelector=k%3D1&resourceVersion={version}&timeoutSeconds=1")
    told = [(event["type"], event["object"]["metadata"]["name"]) for event in events]
    assert told == [("MODIFIED", "a"), ("ADDED", "b"), ("DELETED", "a"), ("DELETED", "b")]
    versions = [version, *(_version(event["object"]) for event in events)]
    assert versions == sorted(set(versions))


def only_a_pod_that_may_run_gets_its_grace(api):
    api.eventually(
        lambda: api.call("POST", _path(api, "pods"), {"metadata": {"name": "a"}, "spec": _POD_SPEC})[0] == 201
    )
    assert _get(api, "pods", "a")["status"]["phase"] == "Pending"
    for name in "bc":
        _create(api, "pods", name, spec={**_POD_SPEC, "nodeName": "stand-in", "terminationGracePeriodSeconds": 7})
    api.call("PATCH", _path(api, "pods", "c/status"), {"status": {"phase": "Failed"}})
    answers = [api.call("DELETE", _path(api, "pods", name), {})[1] for name in "abc"]
    assert [answer["kind"] for answer in answers] == ["Pod"] * 3
    assert [bool(_get(api, "pods", name)) for name in "abc"] == [False, True, False]
    metadata = _get(api, "pods", "b")["metadata"]
    assert metadata["deletionGracePeriodSeconds"] == 7
    assert metadata["deletionTimestamp"] > metadata["creationTimestamp"]
    api.call("DELETE", _path(api, "pods", "b"), {"gracePeriodSeconds": 0})
    assert not _get(api, "pods", "b")


def what_has_no_owner_left_is_collected(api):
    first, second = (_owner(_create(api, "configmaps", name)) for name in ("first", "second"))
    child = _owner(_create(api, "configmaps", "child", {"ownerReferences": [first]}))
    _create(api, "secrets", "grandchild", {"ownerReferences": [child]})
    _create(api, "secrets", "shared", {"ownerReferences": [first, second]})
    api.call("DELETE", _path(api, "configmaps", "first"), {"propagationPolicy": "Background"})
    _create(api, "secrets", "late", {"ownerReferences": [first]})
    api.eventually(lambda: not _get(api, "secrets", "grandchild") and not _get(api, "secrets", "late"))
    api.eventually(lambda: _get(api, "secrets", "shared")["metadata"]["ownerReferences"] == [second])


def a_quota_refuses_one_too_many(api):
    api.eventually(
        lambda: api.call("POST", _path(api, "pods"), {"metadata": {"name": "a"}, "spec": _POD_SPEC})[0] == 201
    )
    _create(api, "secrets", "a")
    hard = {"pods": "1", "secrets": "1", "configmaps": "0"}
    _create(api, "resourcequotas", "tight", spec={"hard": hard})
    api.eventually(lambda: _get(api, "resourcequotas", "tight").get("status", {}).get("used", {}).get("pods") == "1")
    for plural, fields in (("pods", {"spec": _POD_SPEC}), ("secrets", {}), ("configmaps", {})):
        for query in ("", "?dryRun=All"):
            status, answer = api.call("POST", _path(api, plural) + query, {"metadata": {"name": "b"}, **fields})
            assert status == 403
            assert "exceeded quota: tight" in answer["message"]
    # Admission comes before the name is looked up.
    assert api.call("POST", _path(api, "secrets"), {"metadata": {"name": "a"}})[0] == 403
    api.call("DELETE", _path(api, "secrets", "a"), {})
    api.eventually(lambda: api.call("POST", _path(api, "secrets"), {"metadata": {"name": "b"}})[0] == 201)


def only_a_new_spec_is_a_new_generation(api):
    template = {"metadata": {"labels": {"k": "1"}}, "spec": _POD_SPEC}
    _create(api, "deployments", "one", spec={"selector": {"matchLabels": {"k": "1"}}, "template": template})
    patches = ({"metadata": {"labels": {"k": "2"}}}, {"spec": {"revisionHistoryLimit": 1}})
    answers = [api.call("PATCH", _path(api, "deployments", "one"), patch)[1] for patch in patches]
    assert [answer["metadata"]["generation"] for answer in answers] == [1, 2]


def an_account_may_do_what_its_roles_give(api):
    user = f"system:serviceaccount:{api.namespace}:worker"

    def may(verb, resource, **more):
        right = {"namespace": api.namespace, "verb": verb, "resource": resource, **more}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return api.call("POST", path, {"spec": {"resourceAttributes": right}}, user)[1]["status"]["allowed"]

    rules = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "create", "list"], "resourceNames": ["a"]},
        {"apiGroups": [""], "resources": ["pods/proxy"], "verbs": ["get"]},
    ]
    _create(api, "roles", "some", rules=rules)
    role, subjects = {"apiGroup": RBAC, "kind": "Role", "name": "some"}, [{"kind": "ServiceAccount", "name": "worker"}]
    _create(api, "rolebindings", "some", roleRef=role, subjects=subjects)
    api.eventually(lambda: may("get", "secrets", name="a"))
    assert (may("get", "pods", subresource="proxy"), may("get", "pods")) == (True, False)
    assert api.call("GET", _path(api, "secrets", "a"), None, user)[0] == 404
    for method, name, body in (
        ("GET", "b", None),
        ("GET", "", None),
        ("DELETE", "a", {}),
        ("POST", "", {"metadata": {"name": "a"}}),
    ):
        status, answer = api.call(method, _path(api, "secrets", name), body, user)
        assert status == 403
        assert '" cannot ' in answer["message"]
    api.call("DELETE", _path(api, "roles", "some"), {})
    api.eventually(lambda: api.call("GET", _path(api, "secrets", "a"), None, user)[0] == 403)


def an_api_that_is_not_installed_is_not_found(api):
    assert api.call("GET", "/apis/route.openshift.io/v1")[0] == 404
    served = api.call("GET", "/apis/coordination.k8s.io/v1")[1]["resources"]
    assert [(one["name"], one["kind"], one["namespaced"]) for one in served] == [("leases", "Lease", True)]


CONTRACT = (
    names_are_unique_and_uids_are_new,
    a_write_is_conditional_on_the_version,
    a_write_is_conditional_on_the_uid,
    a_patch_merges_and_what_is_empty_is_left_out,
    a_dry_run_is_checked_and_not_stored,
    selectors_choose,
    pages_show_one_moment,
    a_watch_tells_of_later_changes_in_order,
    only_a_pod_that_may_run_gets_its_grace,
    what_has_no_owner_left_is_collected,
    a_quota_refuses_one_too_many,
    only_a_new_spec_is_a_new_generation,
    an_account_may_do_what_its_roles_give,
    an_api_that_is_not_installed_is_not_found,
)
